#include "compute/elementwise/special_functions.h"

#define HWY_TARGET_INCLUDE "compute/elementwise/special_functions.cc"
#include "compute/simd/foreach_target.h"

#include "compute/elementwise/map-inl.h"
#include "compute/simd/math-inl.h"

FL_SIMD_BEGIN

// Minimax fits: of erf(x) / x up to 1, and of the base-2 logarithm of 1 - erf(x) from there to 4, where it rounds to 1.
void error_function(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  for (size_t i = 0; i < count; i += kLanes) {
    const F32 x = load_as<float>(kF32, inputs[0], i);
    const F32 size = math::at_most(hn::Abs(x), math::splat(4));
    const F32 near = size * math::polynomial(size * size, 1.12837917F, -0.376126271F, 0.112836002F, -0.0268544446F,
                                             0.00518953534F, -0.000802084129F, 7.88911955e-05F);
    const F32 tail = math::exp2(math::polynomial(size, -0.00173510146F, -1.62104439F, -0.928845375F, -0.14176505F,
                                                 0.0282461189F, -0.00346509243F, 0.000192112346F));
    store_as<float>(hn::CopySign(hn::IfThenElse(size > math::splat(1), math::splat(1) - tail, near), x), output, i,
                    count);
  }
}

// max(x, 0) + log(1 + u) with u = e^-|x|. The logarithm is 2 atanh(u / (2 + u)), which keeps a tiny u's digits.
void softplus(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  for (size_t i = 0; i < count; i += kLanes) {
    const F32 x = load_as<float>(kF32, inputs[0], i);
    const F32 u = math::exp(hn::Neg(hn::Abs(x)));
    const F32 s = u / (u + math::splat(2));
    const F32 series = math::polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
    store_as<float>(hn::MulAdd(s, series, math::at_least(x, hn::Zero(kF32))), output, i, count);
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

Map error_function() { return FL_DISPATCH(error_function); }
Map softplus() { return FL_DISPATCH(softplus); }

}  // namespace fastlite::compute
#endif
