#include "compute/reduction/response_normalization.h"

#include <algorithm>
#include <cmath>

#include "base/buffer.h"
#include "base/shape.h"

#define HWY_TARGET_INCLUDE "compute/reduction/response_normalization.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/math-inl.h"
#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN
namespace {

HWY_INLINE F32 power(F32 base, float exponent, size_t count) {
  const F32 result = math::exp(math::log(base) * math::splat(exponent));
  const auto has_no_log = hn::And(hn::Le(base, hn::Zero(kF32)), hn::FirstN(kF32, count));
  if (HWY_LIKELY(hn::AllFalse(kF32, has_no_log))) return result;
  HWY_ALIGN float lanes[kLanes];
  hn::Store(base, kF32, lanes);
  for (float& lane : lanes) lane = std::pow(lane, exponent);
  return hn::IfThenElse(has_no_log, hn::Load(kF32, lanes), result);
}

}  // namespace

void normalize_responses(const ResponseNormalization& normalization, const float* input, float* output, size_t pixels,
                         std::byte* scratch) {
  const auto [channels, radius, bias, alpha, beta] = normalization;
  // A block of pixels goes through each stage together, so that few channels still fill the vectors of the costly last.
  const size_t block = std::min(normalization.block_pixels(), pixels);
  const size_t pitch = static_cast<size_t>(channels) + radius;
  auto* squares = reinterpret_cast<float*>(scratch);  // with `radius` zeros around each pixel
  float* sums = std::fill_n(squares, block * pitch + radius + kLanes, 0.0F);
  for (size_t first = 0; first < pixels; first += block, input += block * channels, output += block * channels) {
    const size_t count = std::min(block, pixels - first);
    for (size_t pixel = 0; pixel < count; ++pixel) {
      for (int c = 0; c < channels; c += kLanes) {
        const F32 values = hn::IfThenElseZero(hn::FirstN(kF32, std::min(channels - c, kLanes)),
                                              hn::LoadU(kF32, input + pixel * channels + c));
        hn::StoreU(values * values, kF32, squares + pixel * pitch + radius + c);
      }
    }
    for (size_t pixel = 0; pixel < count; ++pixel) {
      for (int c = 0; c < channels; c += kLanes) {
        F32 sum = hn::Zero(kF32);
        for (int i = -radius; i <= radius; ++i) sum += hn::LoadU(kF32, squares + pixel * pitch + radius + c + i);
        hn::StoreU(sum, kF32, sums + pixel * channels + c);
      }
    }
    for (size_t i = 0, end = count * channels; i < end; i += kLanes) {
      const F32 base = hn::MulAdd(hn::LoadU(kF32, sums + i), math::splat(alpha), math::splat(bias));
      const F32 factor = power(base, -beta, std::min<size_t>(end - i, kLanes));
      store_first(hn::LoadU(kF32, input + i) * factor, kF32, output + i, end - i);
    }
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

size_t ResponseNormalization::block_pixels() const { return std::max(1024 / std::max(channels, 1), 1); }

size_t ResponseNormalization::scratch_bytes() const {
  const size_t floats = block_pixels() * (size_t{2} * channels + radius) + radius;
  return round_up(floats * sizeof(float) + 2 * kReadSlack, kAlignment);
}

void normalize_responses(const ResponseNormalization& normalization, const float* input, float* output, size_t pixels,
                         std::byte* scratch) {
  FL_DISPATCH(normalize_responses)(normalization, input, output, pixels, scratch);
}

}  // namespace fastlite::compute
#endif
