#include "compute/gemm.h"

#define HWY_TARGET_INCLUDE "compute/gemm_float.cc"
#include "compute/foreach_target.h"

#include "compute/gemm-inl.h"

FL_SIMD_BEGIN

struct FloatProducts {
  using Word = float;
  using Sum = float;
  static constexpr int kWeightRegisters = 1;
  static constexpr int kSpareRegisters = HWY_NATIVE_FMA ? 1 : 2;
  static HWY_INLINE F32 accumulate(F32 sums, F32 inputs, F32 weights) { return hn::MulAdd(inputs, weights, sums); }
};

GemmKernel float_gemm_kernel(int split, int vectors) { return find_kernel<FloatProducts>(split, vectors); }

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

GemmKernel float_gemm_kernel(int split, int vectors) { return FL_DISPATCH(float_gemm_kernel)(split, vectors); }

}  // namespace fastlite::compute
#endif
