#include "compute/gemm/gemm.h"
#include "compute/gemm/gemm_shallow.h"

#define HWY_TARGET_INCLUDE "compute/gemm/gemm_bytes.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/gemm-inl.h"
#include "compute/simd/dot-inl.h"

FL_SIMD_BEGIN

template <typename Dot>
struct ByteProducts {
  using Word = int32_t;
  using Sum = int32_t;
  // Without a dot instruction, each operand is widened into two.
  static constexpr bool kWidens = std::is_same_v<Dot, PortableDot>;
  static constexpr int kWeightRegisters = kWidens ? 2 : 1;
  static constexpr int kSpareRegisters = kWidens ? 4 : 1;
  static constexpr bool kTakesOneWord = HWY_ARCH_ARM_A64 && !kWidens;
  template <typename Inputs>
  static HWY_INLINE I32 accumulate(I32 sums, Inputs inputs, I32 weights) {
    return Dot::quads(sums, inputs, weights);
  }
};

void multiply_at_any_depth(const Gemm& gemm) {
  if (!multiply_shallow_bytes(gemm)) find_width<ByteProducts<NativeDot>, 1>((gemm.channels - 1) / kLanes + 1)(gemm);
}

GemmKernel byte_gemm_kernel(int split, int vectors) {
  if constexpr (HWY_TARGET == HWY_AVX3) {
    if (cpu().byte_dot && split == 1 && vectors >= 1 && vectors <= kMaxPanelVectors) {
      return multiply_at_any_depth;
    }
  }
  return cpu().byte_dot ? find_kernel<ByteProducts<NativeDot>>(split, vectors)
                        : find_kernel<ByteProducts<PortableDot>>(split, vectors);
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

GemmKernel byte_gemm_kernel(int split, int vectors) { return FL_DISPATCH(byte_gemm_kernel)(split, vectors); }

}  // namespace fastlite::compute
#endif
