#include "compute/gemm/tiny_product.h"

#define HWY_TARGET_INCLUDE "compute/gemm/tiny_product.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN
namespace {

// The lines are short, so narrow vectors waste fewer lanes and sum them sooner.
template <typename Sum>
using SumTag = hn::CappedTag<Sum, 8>;

template <typename Sum, typename T>
HWY_INLINE hn::Vec<SumTag<Sum>> load_centred(const T* values, int32_t zero_point) {
  const SumTag<Sum> tag;
  const auto stored = hn::LoadU(hn::Rebind<T, SumTag<Sum>>(), values);
  if constexpr (std::is_same_v<T, float>) {
    return stored;
  } else {
    return hn::PromoteTo(tag, stored) - hn::Set(tag, zero_point);
  }
}

template <typename Sum, typename Left, typename Right>
HWY_INLINE Sum dense_dot(const TinyProduct& product, const Left* left, const Right* right) {
  const SumTag<Sum> tag;
  constexpr int kWidth = hn::MaxLanes(tag);
  const auto terms = [&](int k) HWY_ATTR {
    const auto a = load_centred<Sum>(left + k, product.left.zero_point);
    const auto b = load_centred<Sum>(right + k, product.right.zero_point);
    if constexpr (sizeof(Sum) == 8) {
      const hn::Repartition<int32_t, SumTag<Sum>> halves;
      return hn::MulEven(hn::BitCast(halves, a), hn::BitCast(halves, b));
    } else {
      return a * b;
    }
  };
  const int last = (product.depth - 1) & -kWidth;
  auto total = hn::IfThenElseZero(hn::FirstN(tag, product.depth - last), terms(last));
  for (int k = 0; k < last; k += kWidth) total += terms(k);
  return hn::ReduceSum(tag, total);
}

template <typename Sum, typename Left, typename Right>
HWY_INLINE Sum strided_dot(const TinyProduct& product, const Left* left, const Right* right) {
  Sum sum = 0;
  for (int k = 0; k < product.depth; ++k, left += product.left.depth_stride, right += product.right.depth_stride) {
    if constexpr (std::is_same_v<Sum, float>) {
      sum += *left * *right;
    } else {
      sum += Sum{*left - product.left.zero_point} * (*right - product.right.zero_point);
    }
  }
  return sum;
}

template <typename Left, typename Right, typename Sum>
void multiply(const TinyProduct& shape, const void* left, const void* right, const void* bias, void* sums) {
  const TinyProduct product = shape;  // which the stores cannot change
  const bool dense = product.left.depth_stride == 1 && product.right.depth_stride == 1;
  auto* sum = static_cast<Sum*>(sums);
  const auto* a = static_cast<const Left*>(left);
  for (int row = 0; row < product.left.lines; ++row, a += product.left.line_stride) {
    const auto* b = static_cast<const Right*>(right);
    for (int column = 0; column < product.right.lines; ++column, b += product.right.line_stride) {
      const Sum dot = dense ? dense_dot<Sum>(product, a, b) : strided_dot<Sum>(product, a, b);
      *sum++ = bias != nullptr ? dot + static_cast<const Sum*>(bias)[column] : dot;
    }
  }
}

}  // namespace

TinyMultiplier tiny_multiplier(DType left, DType right) {
  using enum DType;
  if (left == kFloat32 && right == kFloat32) return multiply<float, float, float>;
  if (left == kInt8 && right == kInt8) return multiply<int8_t, int8_t, int32_t>;
  if (left == kUInt8 && right == kInt8) return multiply<uint8_t, int8_t, int32_t>;
  if (left == kInt16 && right == kInt8) return multiply<int16_t, int8_t, int64_t>;
  return left == kInt16 && right == kInt16 ? multiply<int16_t, int16_t, int64_t> : nullptr;
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

TinyMultiplier tiny_multiplier(DType left, DType right) { return FL_DISPATCH(tiny_multiplier)(left, right); }

}  // namespace fastlite::compute
#endif
