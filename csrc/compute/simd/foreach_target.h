#pragma once

// Compiles the including file once for each vector width: SSE2, AVX2 and AVX-512 on x86-64, and one target elsewhere.
// Instructions beyond those are inline assembly, chosen at run time (dot-inl.h). A SIMD file reads:
//
//   #include "compute/scale.h"
//
//   #define HWY_TARGET_INCLUDE "compute/scale.cc"
//   #include "compute/simd/foreach_target.h"
//
//   #include "compute/simd/simd-inl.h"
//
//   FL_SIMD_BEGIN
//   void scale(float* values, size_t count, float factor) {
//     for (size_t i = 0; i < count; i += kLanes) {
//       store_first(hn::LoadU(kF32, values + i) * hn::Set(kF32, factor), kF32, values + i, count - i);
//     }
//   }
//   FL_SIMD_END
//
//   #if HWY_ONCE
//   namespace fastlite::compute {
//   void scale(float* values, size_t count, float factor) { FL_DISPATCH(scale)(values, count, factor); }
//   }
//   #endif

#include "compute/simd/cpu.h"

#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_SSE2
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3))
// The function of that name for the instruction set in use.
#define FL_DISPATCH(...)                                                  \
  (::fastlite::compute::cpu().vector_bytes == 64   ? &N_AVX3::__VA_ARGS__ \
   : ::fastlite::compute::cpu().vector_bytes == 32 ? &N_AVX2::__VA_ARGS__ \
                                                   : &N_SSE2::__VA_ARGS__)
#else
// The scalar target has one lane, and the code here counts on vectors of at least 16 bytes.
#define HWY_BROKEN_EMU128 0
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (~(HWY_NEON_WITHOUT_AES | HWY_EMU128))
#define FL_DISPATCH(...) (&HWY_NAMESPACE::__VA_ARGS__)
#endif
#define HWY_DISABLE_PCLMUL_AES

// Between these, code is in the namespace of one target and is compiled for it. A lambda there needs HWY_ATTR.
#define FL_SIMD_BEGIN     \
  HWY_BEFORE_NAMESPACE(); \
  namespace fastlite::compute::HWY_NAMESPACE {
#define FL_SIMD_END \
  }                 \
  HWY_AFTER_NAMESPACE();

#include "hwy/foreach_target.h"
