#include "compute/gemm/gemm.h"

#define HWY_TARGET_INCLUDE "compute/gemm/gemm_float.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/gemm-inl.h"

FL_SIMD_BEGIN

struct FloatProducts {
  using Word = float;
  using Sum = float;
  static constexpr int kWeightRegisters = 1;
  static constexpr int kSpareRegisters = HWY_NATIVE_FMA ? 1 : 2;
  static constexpr bool kTakesOneWord = false;
  static HWY_INLINE F32 accumulate(F32 sums, F32 inputs, F32 weights) { return hn::MulAdd(inputs, weights, sums); }
};

GemmKernel float_gemm_kernel(int split, int vectors) { return find_kernel<FloatProducts>(split, vectors); }

#if HWY_TARGET == HWY_AVX3
struct BFloat16Products : FloatProducts {
  using Word = int32_t;
  static HWY_INLINE F32 accumulate(F32 sums, I32 inputs, I32 weights) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(inputs.raw), "v"(weights.raw));
    return sums;
  }
};
#endif

GemmKernel bfloat16_gemm_kernel([[maybe_unused]] int split, [[maybe_unused]] int vectors) {
#if HWY_TARGET == HWY_AVX3
  if (split == 1) return find_width<BFloat16Products, 1>(vectors);
#endif
  return {};
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

GemmKernel float_gemm_kernel(int split, int vectors) { return FL_DISPATCH(float_gemm_kernel)(split, vectors); }

GemmKernel bfloat16_gemm_kernel(int split, int vectors) { return FL_DISPATCH(bfloat16_gemm_kernel)(split, vectors); }

}  // namespace fastlite::compute
#endif
