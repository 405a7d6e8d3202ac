#include "compute/image/pool.h"

#include <limits>
#include <type_traits>

#define HWY_TARGET_INCLUDE "compute/image/pool.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/math-inl.h"
#include "compute/simd/simd-inl.h"

// A window is folded down its rows first, where a whole row is one run of elements whatever the channel count, and then
// across its columns.
FL_SIMD_BEGIN
namespace {

template <typename T>
struct Maximum {
  using Element = T;
  using Partial = T;
  using Vector = hn::Vec<hn::ScalableTag<T>>;
  static constexpr hn::ScalableTag<T> kStored{};

  static HWY_INLINE Vector identity() { return hn::Set(kStored, std::numeric_limits<T>::lowest()); }
  static HWY_INLINE Vector load(const T* from) { return hn::LoadU(kStored, from); }
  static HWY_INLINE Vector fold(Vector a, Vector b) { return hn::Max(b, a); }
  static HWY_INLINE Vector finish(Vector folded, int /*count*/) { return folded; }
};

template <bool kSquares>
struct FloatMean {
  using Element = float;
  using Partial = float;
  static constexpr hn::ScalableTag<float> kStored{};

  static HWY_INLINE F32 identity() { return hn::Zero(kF32); }
  static HWY_INLINE F32 load(const float* from) {
    const F32 values = hn::LoadU(kF32, from);
    return kSquares ? values * values : values;
  }
  static HWY_INLINE F32 fold(F32 a, F32 b) { return a + b; }
  static HWY_INLINE F32 finish(F32 sum, int count) {
    const F32 mean = sum / math::splat(static_cast<float>(count));
    return kSquares ? hn::Sqrt(mean) : mean;
  }
};

template <typename T>
struct IntegerMean {
  using Element = T;
  using Partial = int32_t;
  static constexpr Narrow<T> kStored{};

  static HWY_INLINE I32 identity() { return hn::Zero(kI32); }
  static HWY_INLINE I32 load(const T* from) { return hn::PromoteTo(kI32, hn::LoadU(kStored, from)); }
  static HWY_INLINE I32 fold(I32 a, I32 b) { return a + b; }
  static HWY_INLINE hn::Vec<Narrow<T>> finish(I32 sum, int count) {
    const I32 divisor = hn::Set(kI32, count);
    const I32 dividend = hn::Abs(sum) + hn::Set(kI32, count / 2);
    // The nearest integer to the float quotient is the exact one rounded down, or one more.
    I32 quotient = hn::NearestInt(hn::ConvertTo(kF32, dividend) * math::splat(1.0F / static_cast<float>(count)));
    quotient += hn::BroadcastSignBit(dividend - quotient * divisor);
    return hn::DemoteTo(kStored, hn::IfNegativeThenElse(sum, hn::Neg(quotient), quotient));
  }
};

template <typename Fold>
void fold_rows(const typename Fold::Element* first_row, size_t length, int rows, typename Fold::Partial* folded) {
  constexpr hn::ScalableTag<typename Fold::Partial> kPartial;
  for (size_t i = 0; i < length; i += hn::MaxLanes(kPartial)) {
    auto partial = Fold::identity();
    HWY_UNROLL(1)
    for (int row = 0; row < rows; ++row) partial = Fold::fold(partial, Fold::load(first_row + row * length + i));
    hn::Store(partial, kPartial, folded + i);
  }
}

// Windows of 2x2 seldom overlap, and have too few elements to repay a pass down the rows.
bool are_whole_pairs(const Sliding& axis) {
  return axis.size == 2 && axis.dilation == 1 && axis.before == 0 && axis.first(axis.outputs - 1) + 2 <= axis.inputs;
}

template <typename Fold>
void pool_pairs(const Pooling& pooling, const void* input, void* output, Span rows) {
  using T = typename Fold::Element;
  constexpr size_t kStep = hn::MaxLanes(hn::ScalableTag<typename Fold::Partial>());
  const size_t channels = pooling.channels;
  const size_t input_length = pooling.x.inputs * channels;
  const size_t stride = pooling.x.stride * channels;
  const auto min = hn::Set(Fold::kStored, static_cast<T>(pooling.min));
  const auto max = hn::Set(Fold::kStored, static_cast<T>(pooling.max));
  for (int row = rows.begin; row < rows.end; ++row) {
    const T* top = static_cast<const T*>(input) + pooling.y.first(row) * input_length;
    size_t left = pooling.x.outputs * channels;
    for (T* to = static_cast<T*>(output) + row * left; left > 0; top += stride, to += channels, left -= channels) {
      for (size_t c = 0; c < channels; c += kStep) {
        auto partial = Fold::identity();
        FL_UNROLL for (const T* corner : {top, top + input_length, top + channels, top + input_length + channels}) {
          partial = Fold::fold(partial, Fold::load(corner + c));
        }
        store_first(hn::Min(max, hn::Max(min, Fold::finish(partial, 4))), Fold::kStored, to + c, left - c);
      }
    }
  }
}

template <typename Fold>
void pool(const Pooling& pooling, const void* input, void* output, Span rows, std::byte* scratch) {
  if (are_whole_pairs(pooling.y) && are_whole_pairs(pooling.x)) return pool_pairs<Fold>(pooling, input, output, rows);
  using T = typename Fold::Element;
  constexpr hn::ScalableTag<typename Fold::Partial> kPartial;
  const Sliding x = pooling.x;
  const size_t channels = pooling.channels;
  const size_t input_length = x.inputs * channels;
  const auto min = hn::Set(Fold::kStored, static_cast<T>(pooling.min));
  const auto max = hn::Set(Fold::kStored, static_cast<T>(pooling.max));
  auto* folded = reinterpret_cast<typename Fold::Partial*>(scratch);

  for (int row = rows.begin; row < rows.end; ++row) {
    const Span down = pooling.y.inputs_of({row, row + 1});
    fold_rows<Fold>(static_cast<const T*>(input) + down.begin * input_length, input_length, down.size(), folded);
    size_t left = x.outputs * channels;
    T* to = static_cast<T*>(output) + row * left;
    for (int column = 0; column < x.outputs; ++column, to += channels, left -= channels) {
      const Span across = x.inputs_of({column, column + 1});
      const int count = std::max(down.size() * across.size(), 1);
      for (size_t c = 0; c < channels; c += hn::MaxLanes(kPartial)) {
        auto partial = Fold::identity();
        HWY_UNROLL(1)
        for (int i = across.begin; i < across.end; ++i) {
          partial = Fold::fold(partial, hn::LoadU(kPartial, folded + i * channels + c));
        }
        // Lanes past the last channel fall on pixels that are still to be written.
        store_first(hn::Min(max, hn::Max(min, Fold::finish(partial, count))), Fold::kStored, to + c, left - c);
      }
    }
  }
}

template <typename T>
PoolRows integer_pool(Pooling::Kind kind) {
  return kind == Pooling::Kind::kMax ? pool<Maximum<T>> : pool<IntegerMean<T>>;
}

}  // namespace

PoolRows pool_rows(const Pooling& pooling) {
  if (pooling.type == DType::kInt8) return integer_pool<int8_t>(pooling.kind);
  if (pooling.type == DType::kUInt8) return integer_pool<uint8_t>(pooling.kind);
  if (pooling.type == DType::kInt16) return integer_pool<int16_t>(pooling.kind);
  if (pooling.kind == Pooling::Kind::kMax) return pool<Maximum<float>>;
  return pooling.kind == Pooling::Kind::kL2 ? pool<FloatMean<true>> : pool<FloatMean<false>>;
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

PoolRows pool_rows(const Pooling& pooling) { return FL_DISPATCH(pool_rows)(pooling); }

}  // namespace fastlite::compute
#endif
