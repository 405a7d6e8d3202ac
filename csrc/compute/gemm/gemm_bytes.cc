#include "compute/gemm/kernel_lists.h"

#define HWY_TARGET_INCLUDE "compute/gemm/gemm_bytes.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/lane_loop-inl.h"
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

#if HWY_ARCH_ARM_A64
  static HWY_INLINE I32 load_words(const std::byte* words) { return broadcast_words<int32_t, 4>(words); }
  template <int kLane>
  static HWY_INLINE I32 accumulate_lane(I32 sums, I32 words, I32 weights) {
    asm volatile(FL_ALLOW_DOT "sdot %0.4s, %1.16b, %2.4b[%3]"
                 : "+w"(sums.raw)
                 : "w"(weights.raw), "w"(words.raw), "n"(kLane));
    return sums;
  }
#endif
};
using Widening = ByteProducts<PortableDot>;
using Dot = ByteProducts<NativeDot>;
// Four instructions, and a share of those that widen.
constexpr double kWideningCost = 5;

#if HWY_ARCH_X86_64
// Without a dot instruction, inputs are widened once for all panels. A vector of weights has the first two bytes of
// each channel and then the other two, so that each half is widened as it is loaded.
struct WidenedLoop {
  using Sum = int32_t;
  static constexpr Operands kOperands = Operands::kBytes;
  static constexpr int kKr = 1;
  static constexpr int kSplit = 1;
  static constexpr int mr(int vectors) { return largest_mr((kRegisters - 2) / vectors - 1); }

  static void pack(const PixelRuns& from, std::byte* to) {
    pack_runs<1, kVectorBytes / 2, 4, 8>(from, to, [](const std::byte* const* source, std::byte* target) HWY_ATTR {
      const auto bytes = hn::LoadU(hn::Rebind<uint8_t, decltype(kU16)>(), reinterpret_cast<const uint8_t*>(source[0]));
      hn::StoreU(hn::PromoteTo(kU16, bytes), kU16, reinterpret_cast<uint16_t*>(target));
    });
  }
  static constexpr GemmKernel::PackedInputs kPackedInputs{pack, 1, 8};

  template <int kPixels, int kVectors>
  static HWY_INLINE void run(const auto& tile, I32 (&sums)[kPixels][kVectors]) {
    tile.start(sums);
    const auto* weights = reinterpret_cast<const int8_t*>(tile.gemm.weights);
    for (const ptrdiff_t offset : std::span(tile.gemm.slice_offsets, tile.gemm.kc)) {
      FL_UNROLL for (int half = 0; half < 2; ++half) {
        I32 columns[kVectors];
        FL_UNROLL for (int v = 0; v < kVectors; ++v) {
          const auto bytes = hn::Load(hn::Half<decltype(kI8)>(), weights + (2 * v + half) * kVectorBytes / 2);
          columns[v] = hn::BitCast(kI32, hn::PromoteTo(kI16, bytes));
        }
        FL_UNROLL for (int p = 0; p < kPixels; ++p) {
          const I32 input = broadcast_words<int32_t, 1>(tile.inputs[p] + offset + 4 * half);
          FL_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] =
              in_register(PortableDot::pairs(sums[p][v], input, columns[v]));
        }
      }
      weights += kVectors * kVectorBytes;
      if constexpr (kVectors > 1 && kPixels > 1) tile.next_panel.fetch();
    }
  }
};

GemmKernel widened_kernel() {
  GemmKernel kernel = declare<WidenedLoop>({"gemm/bytes_widened"}, {.product = 4, .packing = 1.5});
  kernel.reorder_weights = separate_halves;
  return kernel;
}
#endif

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
      [](const GemmProblem& problem) { return problem.words() <= 16 && !problem.one_pixel; });
  kernel.multiply = {multiply_shallow_or_any<1>, multiply_shallow_or_any<2>, multiply_shallow_or_any<3>,
                     multiply_shallow_or_any<4>};
  return kernel;
}
#endif

std::vector<GemmKernel> byte_gemm_kernels() {
  return {
      declare<BroadcastLoop<Widening>>({"gemm/bytes"}, {.product = kWideningCost}),
      declare<BroadcastLoop<Widening, kLanes>>({"gemm/bytes_narrow"}, split_cost(kLanes, kWideningCost)),
#if HWY_ARCH_X86_64
      widened_kernel(),
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64
      declare<FastestLoop<Dot>>({"gemm/bytes_dot", &Cpu::byte_dot}, {}),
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
