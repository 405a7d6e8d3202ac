#include "compute/elementwise/complex.h"

#include <cmath>

#define HWY_TARGET_INCLUDE "compute/elementwise/complex.cc"
#include "compute/simd/foreach_target.h"

#include "compute/elementwise/map-inl.h"
#include "compute/simd/math-inl.h"

FL_SIMD_BEGIN

// Very large and very small parts are first scaled by a power of two, so that their squares stay in range.
HWY_INLINE F32 magnitude(F32 real, F32 imaginary) {
  const F32 size = hn::Abs(real) + hn::Abs(imaginary);
  const auto large = size > math::splat(0x1p60F);
  const auto small = size < math::splat(0x1p-50F);
  const auto factor = [&](float if_large) HWY_ATTR {
    return hn::IfThenElse(large, math::splat(if_large),
                          hn::IfThenElse(small, math::splat(1 / if_large), math::splat(1)));
  };
  real *= factor(0x1p-90F);
  imaginary *= factor(0x1p-90F);
  return hn::Sqrt(hn::MulAdd(real, real, imaginary * imaginary)) * factor(0x1p90F);
}

void complex_part(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto part = read_options<ComplexPart>(options);
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += kLanes) {
    const F32 low = load_as<float>(kF32, input, 2 * i);
    const F32 high = 2 * (count - i) > kLanes ? load_as<float>(kF32, input, 2 * i + kLanes) : low;
    const F32 real = hn::ConcatEven(kF32, high, low);
    const F32 imaginary = hn::ConcatOdd(kF32, high, low);
    const F32 result = part == ComplexPart::kMagnitude ? magnitude(real, imaginary)
                       : part == ComplexPart::kReal    ? real
                                                       : imaginary;
    store_as<float>(result, output, i, count);
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

Map complex_part(ComplexPart part, DType type) {
  if (type == DType::kComplex64) return {FL_DISPATCH(complex_part), part};
  return Map::from([part](Map::Inputs inputs, void* output, size_t count) {
    const auto* pair = static_cast<const double*>(inputs[0]);
    for (size_t i = 0; i < count; ++i, pair += 2) {
      static_cast<double*>(output)[i] =
          part == ComplexPart::kMagnitude ? std::hypot(pair[0], pair[1]) : pair[part == ComplexPart::kReal ? 0 : 1];
    }
  });
}

}  // namespace fastlite::compute
#endif
