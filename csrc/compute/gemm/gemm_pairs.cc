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

// A slice of a pixel, as the vectors that meet the lower and the upper halves of the weights. With kSpreads it is one
// word, and each of its halves fills a vector.
template <bool kSpreads>
struct Row {
  int8x16_t lower, upper;

  static HWY_INLINE Row load(const std::byte* slice) {
    if constexpr (kSpreads) {
      // Assembly, since GCC copies what `ld2r` loads to other registers.
      Row row;
      asm volatile("ld1r {%0.8h}, [%2], #2\n ld1r {%1.8h}, [%2]" : "=w"(row.lower), "=w"(row.upper), "+r"(slice));
      return row;
    }
    const int8x16_t bytes = vld1q_s8(reinterpret_cast<const int8_t*>(slice));
    return {bytes, bytes};
  }
};

// Multiplies each pixel's row by each vector of weights, four such products at a time. The last four of a slice are
// added to their sums while the next slice is loaded.
template <int kPixels, int kVectors, bool kOverflows, bool kSpreads>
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
    Row<kSpreads> rows[kPixels];
    int8x16_t columns[kVectors];
    const auto load_columns = [&](int four) __attribute__((always_inline)) {
      FL_UNROLL for (int i = four; i < HWY_MIN(four + 4, kProducts); ++i) {
        if (i % kPixels == 0)
          columns[i / kPixels] = vld1q_s8(reinterpret_cast<const int8_t*>(weights) + i / kPixels * 16);
      }
    };
    load_columns(0);
    FL_UNROLL for (int i = 0; i < 4; ++i) {
      if (i < kPixels) rows[i] = Row<kSpreads>::load(inputs[i] + offset);
      if (!kFirst && kLastFour + i < kProducts) widen(sums, pairs, kLastFour + i);
    }
    FL_UNROLL for (int four = 0; four < kProducts; four += 4) {
      const int end = HWY_MIN(four + 4, kProducts);
      FL_UNROLL for (int i = four; i < end; ++i) {
        asm volatile("smull %0.8h, %1.8b, %2.8b"
                     : "=w"(pairs[i % 4])
                     : "w"(rows[i % kPixels].lower), "w"(columns[i / kPixels]));
      }
      load_columns(four + 4);
      const bool sets = kSets && four < kLastFour;
      if constexpr (kOverflows) {
        FL_UNROLL for (int i = four; i < end; ++i) widen(sums, pairs, i, sets);
        FL_UNROLL for (int i = four; i < end; ++i) pairs[i % 4] =
            vmull_high_s8(rows[i % kPixels].upper, columns[i / kPixels]);
      } else {
        FL_UNROLL for (int i = four; i < end; ++i) {
          asm volatile("smlal2 %0.8h, %1.16b, %2.16b"
                       : "+w"(pairs[i % 4])
                       : "w"(rows[i % kPixels].upper), "w"(columns[i / kPixels]));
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
      PairSums<kPixels, 4, kOverflows, false>::template add<true>(lanes, gemm, inputs, gemm.weights + v * 64,
                                                                  vectors * 64);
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
      PairSums<kPixels, kVectors, true, true>::template add<false>(sums, gemm, tile.inputs, gemm.weights,
                                                                   kVectors * 16);
    } else {
      PairSums<kPixels, kVectors, false, true>::template add<false>(sums, gemm, tile.inputs, gemm.weights,
                                                                    kVectors * 16);
    }
  }
};

}  // namespace

// The costs count instructions.
std::vector<GemmKernel> pair_gemm_kernels() {
  const auto has_depth = [](const GemmProblem& problem) { return problem.words() > 0; };
  GemmKernel deep = declare<DeepPairLoop>({"gemm/bytes_pairs"}, {.product = 3, .vector = 1.7}, has_depth);
  GemmKernel shallow = declare<ShallowPairLoop>({"gemm/bytes_pairs_shallow"}, {.product = 3.3}, has_depth);
  deep.adds_pairs = shallow.adds_pairs = true;
  shallow.reorder_weights = separate_halves;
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
