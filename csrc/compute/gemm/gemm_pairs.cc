#include "compute/gemm/kernel_lists.h"

#define HWY_TARGET_INCLUDE "compute/gemm/gemm_pairs.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/gemm-inl.h"

// Products of bytes for 64-bit ARM without `sdot`, in three instructions for 16: the lower halves of two vectors are
// multiplied, the upper halves' products are added in 16 bits, and neighbours are added to the sums. The instructions
// are volatile, which keeps the order that spares the Cortex-A53 from waiting.
FL_SIMD_BEGIN
#if HWY_ARCH_ARM_A64
namespace {

// Multiplies each pixel's vector by each vector of weights, four such products at a time. The last four of a slice are
// added to their sums while the next slice is loaded.
template <int kPixels, int kVectors, bool kOverflows>
class PairSums {
 public:
  using Sums = I32[kPixels][kVectors];

  // With kFromZero the first slice sets the sums, which saves clearing them.
  template <bool kFromZero>
  static HWY_INLINE void add(Sums& sums, const Gemm& gemm, const std::byte* const* inputs, const std::byte* weights,
                             ptrdiff_t stride) {
    int16x8_t pairs[4];
    if constexpr (kFromZero) {
      FL_UNROLL for (int i = kLastFour; i < kProducts; ++i) sums[i % kPixels][i / kPixels] = hn::Zero(kI32);
    }
    add_slice<true, kFromZero>(sums, pairs, inputs, gemm.slice_offsets[0], weights);
    for (const ptrdiff_t offset : std::span(gemm.slice_offsets + 1, gemm.kc - 1)) {
      add_slice<false, false>(sums, pairs, inputs, offset, weights += stride);
    }
    FL_UNROLL for (int i = kLastFour; i < kProducts; ++i) widen(sums, pairs, i);
  }

 private:
  static constexpr int kProducts = kPixels * kVectors;
  static constexpr int kLastFour = (kProducts - 1) / 4 * 4;

  static HWY_INLINE void widen(Sums& sums, const int16x8_t (&pairs)[4], int i, bool sets = false) {
    int32x4_t& sum = sums[i % kPixels][i / kPixels].raw;
    if (sets) {
      asm volatile("saddlp %0.4s, %1.8h" : "=w"(sum) : "w"(pairs[i % 4]));
    } else {
      asm volatile("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(pairs[i % 4]));
    }
  }

  template <bool kFirst, bool kSets>
  static HWY_INLINE void add_slice(Sums& sums, int16x8_t (&pairs)[4], const std::byte* const* inputs, ptrdiff_t offset,
                                   const std::byte* weights) {
    int8x16_t rows[kPixels], columns[kVectors];
    const auto load_columns = [&](int four) __attribute__((always_inline)) {
      FL_UNROLL for (int i = four; i < HWY_MIN(four + 4, kProducts); ++i) {
        if (i % kPixels == 0)
          columns[i / kPixels] = vld1q_s8(reinterpret_cast<const int8_t*>(weights) + i / kPixels * 16);
      }
    };
    load_columns(0);
    FL_UNROLL for (int i = 0; i < 4; ++i) {
      if (i < kPixels) rows[i] = vld1q_s8(reinterpret_cast<const int8_t*>(inputs[i] + offset));
      if (!kFirst && kLastFour + i < kProducts) widen(sums, pairs, kLastFour + i);
    }
    FL_UNROLL for (int four = 0; four < kProducts; four += 4) {
      const int end = HWY_MIN(four + 4, kProducts);
      FL_UNROLL for (int i = four; i < end; ++i) {
        asm volatile("smull %0.8h, %1.8b, %2.8b"
                     : "=w"(pairs[i % 4])
                     : "w"(rows[i % kPixels]), "w"(columns[i / kPixels]));
      }
      load_columns(four + 4);
      const bool sets = kSets && four < kLastFour;
      if constexpr (kOverflows) {
        FL_UNROLL for (int i = four; i < end; ++i) widen(sums, pairs, i, sets);
        FL_UNROLL for (int i = four; i < end; ++i) pairs[i % 4] =
            vmull_high_s8(rows[i % kPixels], columns[i / kPixels]);
      } else {
        FL_UNROLL for (int i = four; i < end; ++i) {
          asm volatile("smlal2 %0.8h, %1.16b, %2.16b"
                       : "+w"(pairs[i % 4])
                       : "w"(rows[i % kPixels]), "w"(columns[i / kPixels]));
        }
      }
      if (four == kLastFour) break;
      FL_UNROLL for (int i = four; i < end; ++i) widen(sums, pairs, i, sets && !kOverflows);
    }
  }
};

struct PairLoop {
  using Sum = int32_t;
  static constexpr Operands kOperands = Operands::kBytes;
  static constexpr int kSplit = 1;
  static constexpr int mr(int /*vectors*/) { return 4; }
};

// A vector holds 16 bytes of one channel. Four channels at a time are summed, and their lanes are then added up.
struct DeepPairLoop : PairLoop {
  static constexpr int kKr = 4;

  template <int kPixels, bool kOverflows>
  static HWY_INLINE void sum_channels(const Gemm& gemm, const std::byte* const* inputs, int vectors,
                                      I32 (*totals)[kPixels]) {
    for (int v = 0; v < vectors; ++v) {
      I32 lanes[kPixels][4];
      PairSums<kPixels, 4, kOverflows>::template add<true>(lanes, gemm, inputs, gemm.weights + v * 64, vectors * 64);
      I32 halves[kPixels][2];
      FL_UNROLL for (int p = 0; p < kPixels; ++p) {
        FL_UNROLL for (int i = 0; i < 2; ++i) halves[p][i] =
            I32(vpaddq_s32(lanes[p][2 * i].raw, lanes[p][2 * i + 1].raw));
      }
      FL_UNROLL for (int p = 0; p < kPixels; ++p) totals[v][p] = I32(vpaddq_s32(halves[p][0].raw, halves[p][1].raw));
    }
  }

  template <int kPixels, int kVectors>
  static HWY_INLINE void run(const auto& tile, I32 (&sums)[kPixels][kVectors]) {
    I32 totals[kVectors][kPixels];
    if (HWY_UNLIKELY(tile.gemm.pairs_overflow)) {
      sum_channels<kPixels, true>(tile.gemm, tile.inputs, kVectors, totals);
    } else {
      sum_channels<kPixels, false>(tile.gemm, tile.inputs, kVectors, totals);
    }
    tile.start(sums);
    FL_UNROLL for (int p = 0; p < kPixels; ++p) {
      FL_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] += totals[v][p];
    }
  }
};

// A vector holds the first two bytes of four channels and then their other two, and each word of the input is spread
// to match. No lanes are left to add up, which matters where the depth is small.
struct ShallowPairLoop : PairLoop {
  static constexpr int kKr = 1;

  template <int kPixels, int kVectors>
  static HWY_INLINE void run(const auto& tile, I32 (&sums)[kPixels][kVectors]) {
    const Gemm& gemm = tile.gemm;
    tile.start(sums);
    if (HWY_UNLIKELY(gemm.pairs_overflow)) {
      PairSums<kPixels, kVectors, true>::template add<false>(sums, gemm, tile.inputs, gemm.weights, kVectors * 16);
    } else {
      PairSums<kPixels, kVectors, false>::template add<false>(sums, gemm, tile.inputs, gemm.weights, kVectors * 16);
    }
  }
};

void separate_halves(std::byte* vectors, size_t bytes) {
  for (auto* at = reinterpret_cast<int16_t*>(vectors); bytes > 0; bytes -= 16, at += 8) {
    const int16x4x2_t halves = vld2_s16(at);
    vst1q_s16(at, vcombine_s16(halves.val[0], halves.val[1]));
  }
}

void spread_halves(const PixelRuns& from, std::byte* to) {
  pack_runs<1, 16, 4, 16>(from, to, [](const std::byte* const* source, std::byte* target) {
    const I16 halves = hn::BitCast(kI16, hn::LoadU(kU8, reinterpret_cast<const uint8_t*>(source[0])));
    const I32 twice[]{hn::BitCast(kI32, hn::InterleaveLower(kI16, halves, halves)),
                      hn::BitCast(kI32, hn::InterleaveUpper(kI16, halves, halves))};
    FL_UNROLL for (int i = 0; i < 2; ++i) {
      hn::StoreU(hn::InterleaveLower(kI32, twice[i], twice[i]), kI32, reinterpret_cast<int32_t*>(target) + 8 * i);
      hn::StoreU(hn::InterleaveUpper(kI32, twice[i], twice[i]), kI32, reinterpret_cast<int32_t*>(target) + 8 * i + 4);
    }
  });
}

}  // namespace

// The costs count instructions.
std::vector<GemmKernel> pair_gemm_kernels() {
  GemmKernel deep = declare<DeepPairLoop>({"gemm/bytes_pairs"}, {.product = 3, .vector = 1.7},
                                          [](const GemmProblem& problem) { return problem.words() > 0; });
  // Spread inputs are four times as large, and must stay in L1.
  GemmKernel shallow =
      declare<ShallowPairLoop>({"gemm/bytes_pairs_shallow"}, {.product = 3, .packing = 3},
                               [](const GemmProblem& problem) { return problem.words() > 0 && problem.words() <= 16; });
  deep.adds_pairs = shallow.adds_pairs = true;
  shallow.reorder_weights = separate_halves;
  shallow.packed_inputs = {spread_halves, 1, 16};
  return {deep, shallow};
}

#else

std::vector<GemmKernel> pair_gemm_kernels() { return {}; }

#endif
FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

std::vector<GemmKernel> pair_gemm_kernels() { return FL_DISPATCH(pair_gemm_kernels)(); }

}  // namespace fastlite::compute
#endif
