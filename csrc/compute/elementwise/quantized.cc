#include "compute/elementwise/quantized.h"

#include <bit>

#include "base/fixed_functions.h"

#define HWY_TARGET_INCLUDE "compute/elementwise/quantized.cc"
#include "compute/simd/foreach_target.h"

#include "compute/elementwise/map-inl.h"
#include "compute/simd/fixed_point-inl.h"

FL_SIMD_BEGIN
namespace {

// The zero point is added last, so that nothing overflows.
HWY_INLINE I32 finish(I32 value, int32_t zero_point, IntegerRange range) {
  const I32 min = hn::Set(kI32, saturate<int32_t>(int64_t{range.min} - zero_point));
  const I32 max = hn::Set(kI32, saturate<int32_t>(int64_t{range.max} - zero_point));
  return hn::Clamp(value, min, max) + hn::Set(kI32, zero_point);
}

template <typename T, BinaryKind kKind>
void binary(Map::Inputs inputs, void* output, size_t count, const void* options) {
  using enum BinaryKind;
  const auto [first, second, result] = read_options<FixedBinary>(options);
  const VectorMultiplier scale_a(first.factor), scale_b(second.factor), scale_result(result.factor);
  const void* left = inputs[0];
  const void* right = inputs[1];
  for (size_t i = 0; i < count; i += kLanes) {
    I32 a = load_as<T>(kI32, left, i) - hn::Set(kI32, first.zero_point);
    I32 b = load_as<T>(kI32, right, i) - hn::Set(kI32, second.zero_point);
    if constexpr (kKind == kMul) {
      a = scale_result(a * b);
    } else if constexpr (kKind == kPRelu) {
      a = hn::IfNegativeThenElse(a, scale_result(a * b), scale_a(a));
    } else {
      a = scale_a(hn::ShiftLeftSame(a, first.left_shift));
      b = scale_b(hn::ShiftLeftSame(b, second.left_shift));
      a = scale_result(kKind == kAdd ? a + b : kKind == kSub ? a - b : (a - b) * (a - b));
    }
    store_as<T>(finish(a, result.zero_point, result.range), output, i, count);
  }
}

template <typename T>
void divide(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto [first, second, result] = read_options<FixedBinary>(options);
  for (size_t i = 0; i < count; ++i) {
    const int32_t b = static_cast<const T*>(inputs[1])[i] - second.zero_point;
    const int32_t a = (static_cast<const T*>(inputs[0])[i] - first.zero_point) * (b < 0 ? -1 : 1);
    const Multiplier inverse = reciprocal(std::abs(b));
    const int headroom = std::countl_zero(static_cast<uint32_t>(a < 0 ? ~a : a)) - 1;
    const int32_t quotient = doubling_high_multiply(a << headroom, inverse.mantissa);
    const int32_t scaled = doubling_high_multiply(quotient, result.factor.mantissa);
    const int shift = result.factor.shift + inverse.shift - headroom;
    const int64_t value =
        shift > 0 ? int64_t{scaled} << std::min(shift, 31) : rounding_shift_right(scaled, std::min(-shift, 62));
    static_cast<T*>(output)[i] =
        static_cast<T>(std::clamp<int64_t>(value + result.zero_point, result.range.min, result.range.max));
  }
}

template <typename T>
Map::Function binary_of(BinaryKind kind) {
  using enum BinaryKind;
  if (kind == kAdd) return binary<T, kAdd>;
  if (kind == kSub) return binary<T, kSub>;
  if (kind == kMul) return binary<T, kMul>;
  if (kind == kDiv) return divide<T>;
  if (kind == kPRelu) return binary<T, kPRelu>;
  return kind == kSquaredDifference ? binary<T, kSquaredDifference> : nullptr;
}

}  // namespace

Map::Function fixed_binary(BinaryKind kind, DType type) {
  if (type == DType::kInt16) return binary_of<int16_t>(kind);
  return type == DType::kInt8 ? binary_of<int8_t>(kind) : binary_of<uint8_t>(kind);
}

template <bool kOneFactor>
void rescale(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto rescaling = read_options<Rescaling>(options);
  const VectorMultiplier positive(rescaling.result.factor), negative(rescaling.negative_factor);
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += kLanes) {
    I32 x = load_as<int32_t>(kI32, input, i) - hn::Set(kI32, rescaling.zero_point);
    x = hn::ShiftLeftSame(rescaling.absolute ? hn::Abs(x) : x, rescaling.left_shift);
    x = kOneFactor ? positive(x) : hn::IfNegativeThenElse(x, negative(x), positive(x));
    store_as<int32_t>(finish(x, rescaling.result.zero_point, rescaling.result.range), output, i, count);
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

Map fixed_binary(BinaryKind kind, DType type, const FixedBinary& parameters) {
  return {FL_DISPATCH(fixed_binary)(kind, type), parameters};
}

Map rescale(const Rescaling& rescaling) {
  const Multiplier& negative = rescaling.negative_factor;
  const Multiplier& positive = rescaling.result.factor;
  const bool one_factor = negative.mantissa == positive.mantissa && negative.shift == positive.shift;
  return {one_factor ? FL_DISPATCH(rescale<true>) : FL_DISPATCH(rescale<false>), rescaling};
}

}  // namespace fastlite::compute
#endif
