#include "compute/conversion/dynamic_quantization.h"

#include <algorithm>
#include <cmath>

#define HWY_TARGET_INCLUDE "compute/conversion/dynamic_quantization.cc"
#include "compute/simd/foreach_target.h"

#include "compute/epilogue/epilogue-inl.h"

FL_SIMD_BEGIN

ValueRange widen_range(ValueRange range, const float* values, size_t count) {
  constexpr int kChains = 4;
  F32 min[kChains], max[kChains];
  for (int c = 0; c < kChains; ++c) min[c] = hn::Set(kF32, range.min), max[c] = hn::Set(kF32, range.max);
  size_t i = 0;
  for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
    FL_UNROLL for (int c = 0; c < kChains; ++c) {
      const F32 value = hn::LoadU(kF32, values + i + c * kLanes);
      min[c] = math::at_most(min[c], value);
      max[c] = math::at_least(max[c], value);
    }
  }
  for (; i < count; i += kLanes) {
    const F32 value = hn::IfThenElseZero(hn::FirstN(kF32, count - i), hn::LoadU(kF32, values + i));
    min[0] = math::at_most(min[0], value);
    max[0] = math::at_least(max[0], value);
  }
  return {hn::ReduceMin(kF32, hn::Min(hn::Min(min[0], min[1]), hn::Min(min[2], min[3]))),
          hn::ReduceMax(kF32, hn::Max(hn::Max(max[0], max[1]), hn::Max(max[2], max[3])))};
}

template <bool kTiesToEven>
HWY_INLINE I32 rounded(F32 product) {
  if constexpr (kTiesToEven) return nearest_integer(product);
  // The limit keeps the product and the addition from being fused.
  const F32 value = hn::Min(product, hn::Set(kF32, 256));
  return hn::ConvertInRangeTo(kI32, value + hn::CopySignToAbs(hn::Set(kF32, 0.49999997F), value));
}

template <bool kTiesToEven>
void quantize(const float* values, size_t count, const DynamicQuantization& quantization, uint8_t* bytes) {
  const int32_t signed_zero = quantization.zero_point - kDotByteLift;
  const F32 factor = hn::Set(kF32, quantization.inverse_scale);
  const I16 offset = hn::Set(kI16, 128 + signed_zero);
  const U8 sign = hn::Set(kU8, 128 - kDotByteLift);
  const auto scaled = [&](size_t at) HWY_ATTR { return rounded<kTiesToEven>(hn::LoadU(kF32, values + at) * factor); };
  size_t i = 0;
  for (; i + kVectorBytes <= count; i += kVectorBytes) {
    const I32 integers[]{scaled(i), scaled(i + kLanes), scaled(i + 2 * kLanes), scaled(i + 3 * kLanes)};
    hn::StoreU(pack_bytes(integers, offset) ^ sign, kU8, bytes + i);
  }
  for (; i < count; i += kLanes) {
    const I32 integers[]{scaled(i)};
    const Narrow<uint8_t> narrow;
    store_first(hn::ResizeBitCast(narrow, pack_bytes(integers, offset) ^ sign), narrow, bytes + i, count - i);
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {
namespace {

// Of the range's two ends, the one that gives the smaller error fixes the zero point.
template <typename Real>
Real signed_zero_point(Real scaled_min, Real scaled_max) {
  const bool from_min = 128 + std::abs(scaled_min) < 127 + std::abs(scaled_max);
  const Real zero_point = from_min ? -128 - scaled_min : 127 - scaled_max;
  return std::isnan(zero_point) ? 0 : std::clamp<Real>(zero_point, -128, 127);
}

}  // namespace

ValueRange widen_range(ValueRange range, const float* values, size_t count) {
  return FL_DISPATCH(widen_range)(range, values, count);
}

DynamicQuantization choose_quantization(ValueRange range, DynamicRule rule) {
  if (range.min == range.max) return {.zero_point = kDotByteLift};
  if (rule == DynamicRule::kSymmetric) {
    const float limit = std::max(-range.min, range.max);
    return {limit / 127, 127 / limit, kDotByteLift};
  }
  if (rule == DynamicRule::kAsymmetric) {
    const double scale = double{range.max - range.min} / 255;
    const double zero_point = std::round(signed_zero_point(range.min / scale, range.max / scale));
    const auto narrow_scale = static_cast<float>(scale);
    return {narrow_scale, 1 / narrow_scale, static_cast<int32_t>(zero_point) + kDotByteLift};
  }
  const float factor = 255 / (range.max - range.min);
  const float zero_point = std::nearbyint(signed_zero_point(range.min * factor, range.max * factor));
  return {1 / factor, factor, static_cast<int32_t>(zero_point) + kDotByteLift, true};
}

void quantize_dynamically(const float* values, size_t count, const DynamicQuantization& quantization, void* bytes) {
  const auto routine = quantization.ties_to_even ? FL_DISPATCH(quantize<true>) : FL_DISPATCH(quantize<false>);
  routine(values, count, quantization, static_cast<uint8_t*>(bytes));
}

}  // namespace fastlite::compute
#endif
