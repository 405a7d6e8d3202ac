#include "compute/response_normalization.h"

#include <algorithm>
#include <cmath>

#include "base/buffer.h"
#include "base/shape.h"

#define HWY_TARGET_INCLUDE "compute/response_normalization.cc"
#include "compute/foreach_target.h"

#include "compute/math-inl.h"
#include "compute/simd-inl.h"

FL_SIMD_BEGIN
namespace {

HWY_INLINE F32 power(F32 base, float exponent, size_t count) {
  if (HWY_LIKELY(hn::AllFalse(kF32, hn::And(hn::Le(base, hn::Zero(kF32)), hn::FirstN(kF32, count))))) {
    return math::exp(math::log(base) * math::splat(exponent));
  }
  HWY_ALIGN float lanes[kLanes];
  hn::Store(base, kF32, lanes);
  for (float& lane : lanes) lane = std::pow(lane, exponent);
  return hn::Load(kF32, lanes);
}

}  // namespace

void normalize_responses(const ResponseNormalization& normalization, const float* input, float* output, size_t pixels,
                         std::byte* scratch) {
  const auto [channels, radius, bias, alpha, beta] = normalization;
  // A pixel's squares, between margins of zeros.
  auto* squares = reinterpret_cast<float*>(scratch);
  std::fill_n(squares, channels + size_t{2} * radius + kLanes, 0.0F);
  for (size_t pixel = 0; pixel < pixels; ++pixel, input += channels, output += channels) {
    for (int c = 0; c < channels; c += kLanes) {
      const F32 values =
          hn::IfThenElseZero(hn::FirstN(kF32, std::min(channels - c, kLanes)), hn::LoadU(kF32, input + c));
      hn::StoreU(values * values, kF32, squares + radius + c);
    }
    for (int c = 0; c < channels; c += kLanes) {
      const size_t count = std::min(channels - c, kLanes);
      F32 sum = hn::Zero(kF32);
      for (int i = -radius; i <= radius; ++i) sum += hn::LoadU(kF32, squares + radius + c + i);
      const F32 factor = power(hn::MulAdd(sum, math::splat(alpha), math::splat(bias)), -beta, count);
      store_first(hn::LoadU(kF32, input + c) * factor, kF32, output + c, count);
    }
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

size_t ResponseNormalization::scratch_bytes() const {
  return round_up((channels + size_t{2} * radius) * sizeof(float) + kAlignment, kAlignment);
}

void normalize_responses(const ResponseNormalization& normalization, const float* input, float* output, size_t pixels,
                         std::byte* scratch) {
  FL_DISPATCH(normalize_responses)(normalization, input, output, pixels, scratch);
}

}  // namespace fastlite::compute
#endif
