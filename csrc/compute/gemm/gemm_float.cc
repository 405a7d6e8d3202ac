#include "compute/gemm/kernel_lists.h"

#define HWY_TARGET_INCLUDE "compute/gemm/gemm_float.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/lane_loop-inl.h"
#include "compute/gemm/sparse_loop-inl.h"

FL_SIMD_BEGIN

struct FloatProducts {
  using Word = float;
  using Sum = float;
  static constexpr Operands kOperands = Operands::kFloat;
  static constexpr int kWeightRegisters = 1;
  static constexpr int kSpareRegisters = HWY_NATIVE_FMA ? 1 : 2;
  static HWY_INLINE F32 accumulate(F32 sums, F32 inputs, F32 weights) { return hn::MulAdd(inputs, weights, sums); }

#if HWY_ARCH_ARM_A64
  static HWY_INLINE F32 load_words(const std::byte* words) { return broadcast_words<float, 4>(words); }
  static HWY_INLINE F32 load_word(const std::byte* word) {
    F32 words;
    asm volatile("ldr %s0, %1" : "=w"(words.raw) : "m"(*reinterpret_cast<const float*>(word)));
    return words;
  }
  template <int kLane>
  static HWY_INLINE F32 accumulate_lane(F32 sums, F32 words, F32 weights) {
    asm volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sums.raw) : "w"(weights.raw), "w"(words.raw), "n"(kLane));
    return sums;
  }
#else
  // A load spreads a word at no cost.
  static HWY_INLINE const std::byte* load_words(const std::byte* words) { return words; }
  static HWY_INLINE const std::byte* load_word(const std::byte* word) { return word; }
  template <int kLane>
  static HWY_INLINE F32 accumulate_lane(F32 sums, const std::byte* words, F32 weights) {
    return accumulate(sums, broadcast_words<float, 1>(words + 4 * kLane), weights);
  }
#endif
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

// A narrower or shallower product would spend too much of its time looking for zeros.
bool repays_skipping(const GemmProblem& problem) {
  return problem.may_skip_zeros && problem.channels >= 32 && problem.run_length >= 32;
}

std::vector<GemmKernel> float_gemm_kernels() {
  using Dense = FastestLoop<FloatProducts>;
  return {
      declare<Dense>({"gemm/float"}, {}),
      skipping_zeros<Dense>(declare<Dense>({"gemm/float_sparse"}, {.product = 0.98}, repays_skipping)),
      declare<LaneLoop<FloatProducts, true>>({"gemm/float_one_pixel"}, {.product = 0.99},
                                             [](const GemmProblem& problem) { return problem.one_pixel; }),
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
