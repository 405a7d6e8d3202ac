#include "base/shape.h"
#include "compute/gemm/kernel_lists.h"

#define HWY_TARGET_INCLUDE "compute/gemm/gemm_bytes.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/gemm-inl.h"
#include "compute/simd/dot-inl.h"

FL_SIMD_BEGIN

template <typename Dot>
struct ByteProducts {
  using Word = int32_t;
  using Sum = int32_t;
  static constexpr Operands kOperands = Operands::kBytes;
  // Without a dot instruction, each operand is widened into two.
  static constexpr bool kWidens = std::is_same_v<Dot, PortableDot>;
  static constexpr int kWeightRegisters = kWidens ? 2 : 1;
  static constexpr int kSpareRegisters = kWidens ? 4 : 1;
  static HWY_INLINE I32 accumulate(I32 sums, I32 inputs, I32 weights) { return Dot::quads(sums, inputs, weights); }
};
using Widening = ByteProducts<PortableDot>;
using Dot = ByteProducts<NativeDot>;
// Four instructions, and a share of those that widen.
constexpr double kWideningCost = 5;

#if HWY_TARGET == HWY_AVX3
// In gemm_shallow.cc. It declines panels of very few pixels, and epilogues that leave the registers.
bool multiply_shallow(const Gemm& gemm);

template <int kVectors>
void multiply_shallow_or_any(const Gemm& gemm) {
  if (!multiply_shallow(gemm)) multiply<BroadcastLoop<Dot>, kVectors>(gemm);
}

GemmKernel shallow_kernel() {
  GemmKernel kernel = declare<BroadcastLoop<Dot>>(
      {"gemm/bytes_dot_shallow", &Cpu::byte_dot}, {.panel = 1.9},
      [](const GemmProblem& problem) { return problem.runs * divide_up(problem.run_length, 4) <= 16; });
  kernel.multiply = {multiply_shallow_or_any<1>, multiply_shallow_or_any<2>, multiply_shallow_or_any<3>,
                     multiply_shallow_or_any<4>};
  return kernel;
}
#endif

std::vector<GemmKernel> byte_gemm_kernels() {
  return {
      declare<BroadcastLoop<Widening>>({"gemm/bytes"}, {.product = kWideningCost}),
      declare<BroadcastLoop<Widening, kLanes>>({"gemm/bytes_narrow"}, split_cost(kLanes, kWideningCost)),
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64
      declare<BroadcastLoop<Dot>>({"gemm/bytes_dot", &Cpu::byte_dot}, {}),
      declare<BroadcastLoop<Dot, kLanes>>({"gemm/bytes_dot_narrow", &Cpu::byte_dot}, split_cost(kLanes)),
#endif
#if HWY_TARGET == HWY_AVX3
      declare<BroadcastLoop<Dot, 2>>({"gemm/bytes_dot_kr2", &Cpu::byte_dot}, split_cost(2)),
      declare<BroadcastLoop<Dot, 4>>({"gemm/bytes_dot_kr4", &Cpu::byte_dot}, split_cost(4)),
      shallow_kernel(),
#endif
  };
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

std::vector<GemmKernel> byte_gemm_kernels() { return FL_DISPATCH(byte_gemm_kernels)(); }

}  // namespace fastlite::compute
#endif
