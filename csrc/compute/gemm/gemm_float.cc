#include "compute/gemm/kernel_lists.h"

#define HWY_TARGET_INCLUDE "compute/gemm/gemm_float.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/gemm-inl.h"

FL_SIMD_BEGIN

struct FloatProducts {
  using Word = float;
  using Sum = float;
  static constexpr Operands kOperands = Operands::kFloat;
  static constexpr int kWeightRegisters = 1;
  static constexpr int kSpareRegisters = HWY_NATIVE_FMA ? 1 : 2;
  static HWY_INLINE F32 accumulate(F32 sums, F32 inputs, F32 weights) { return hn::MulAdd(inputs, weights, sums); }
};

#if HWY_TARGET == HWY_AVX3
struct BFloat16Products : FloatProducts {
  using Word = int32_t;
  static constexpr Operands kOperands = Operands::kBFloat16;
  static HWY_INLINE F32 accumulate(F32 sums, I32 inputs, I32 weights) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(inputs.raw), "v"(weights.raw));
    return sums;
  }
};
#endif

std::vector<GemmKernel> float_gemm_kernels() {
  return {
      declare<BroadcastLoop<FloatProducts>>({"gemm/float"}, {}),
      declare<BroadcastLoop<FloatProducts, kLanes>>({"gemm/float_narrow"}, split_cost(kLanes)),
#if HWY_TARGET == HWY_AVX3
      declare<BroadcastLoop<FloatProducts, 2>>({"gemm/float_kr2"}, split_cost(2)),
      declare<BroadcastLoop<FloatProducts, 4>>({"gemm/float_kr4"}, split_cost(4)),
      declare<BroadcastLoop<BFloat16Products>>({"gemm/bfloat16", &Cpu::bfloat16_dot}, {}),
#endif
  };
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

std::vector<GemmKernel> float_gemm_kernels() { return FL_DISPATCH(float_gemm_kernels)(); }

}  // namespace fastlite::compute
#endif
