// Included once for each target.
#if defined(FASTLITE_BARRIER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_BARRIER_INL_H
#undef FASTLITE_BARRIER_INL_H
#else
#define FASTLITE_BARRIER_INL_H
#endif

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN

// Hides where a value came from, so that the compiler neither loads it again for each use nor fuses a product into a
// sum.
template <typename Vector>
HWY_INLINE Vector in_register(Vector value) {
#if HWY_ARCH_X86_64
  asm("" : "+v"(value.raw));
#elif HWY_TARGET_IS_NEON
  asm("" : "+w"(value.raw));
#else
  asm("" : "+m"(value));
#endif
  return value;
}

FL_SIMD_END

#endif
