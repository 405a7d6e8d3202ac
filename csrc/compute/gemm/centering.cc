#include "compute/gemm/centering.h"

#define HWY_TARGET_INCLUDE "compute/gemm/centering.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN

bool center_weights(int8_t* weights, size_t count, int8_t zero_point, int8_t* remainders) {
  const I8 center = hn::Set(kI8, zero_point);
  I8 any = hn::Zero(kI8);
  for (size_t i = 0; i < count; i += kVectorBytes) {
    const I8 stored = hn::LoadU(kI8, weights + i);
    const I8 held = hn::SaturatedSub(stored, center);
    const I8 remainder = stored - center - held;
    hn::StoreU(held, kI8, weights + i);
    hn::StoreU(remainder, kI8, remainders + i);
    any = any | remainder;
  }
  return !hn::AllTrue(kI8, any == hn::Zero(kI8));
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

bool center_weights(int8_t* weights, size_t count, int8_t zero_point, int8_t* remainders) {
  return FL_DISPATCH(center_weights)(weights, count, zero_point, remainders);
}

}  // namespace fastlite::compute
#endif
