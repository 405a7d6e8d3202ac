#include "compute/gemm/kernel_lists.h"

#define HWY_TARGET_INCLUDE "compute/gemm/gemm_matrix.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/gemm-inl.h"

FL_SIMD_BEGIN
#if HWY_ARCH_ARM_A64

// `smmla` multiplies eight bytes of two pixels by eight bytes of two channels, into a vector of all four sums.
struct MatrixLoop {
  using Sum = int32_t;
  static constexpr Operands kOperands = Operands::kBytes;
  static constexpr int kKr = 2;
  static constexpr int kSplit = 1;
  static constexpr int mr(int vectors) { return vectors == 4 ? 6 : 8; }

  static HWY_INLINE I32 lower_halves(I32 a, I32 b) { return hn::ConcatLowerLower(kI32, b, a); }
  static HWY_INLINE I32 upper_halves(I32 a, I32 b) { return hn::ConcatUpperUpper(kI32, b, a); }

  static void pack(const PixelRuns& from, std::byte* to) {
    pack_runs<2, 16, 8, 8>(from, to, [](const std::byte* const* sources, std::byte* target) {
      const I32 a = broadcast_words<int32_t, 4>(sources[0]);
      const I32 b = broadcast_words<int32_t, 4>(sources[1]);
      hn::StoreU(lower_halves(a, b), kI32, reinterpret_cast<int32_t*>(target));
      hn::StoreU(upper_halves(a, b), kI32, reinterpret_cast<int32_t*>(target) + kLanes);
    });
  }
  static constexpr GemmKernel::PackedInputs kPackedInputs{pack, 2, 8};

  template <int kPixels, int kVectors>
  static HWY_INLINE void run(const auto& tile, I32 (&sums)[kPixels][kVectors]) {
    constexpr int kPairs = (kPixels + 1) / 2;
    constexpr auto second = [](int pair) { return HWY_MIN(2 * pair + 1, kPixels - 1); };
    tile.start(sums);
    I32 squares[kPairs][2 * kVectors];
    FL_UNROLL for (int p = 0; p < kPairs; ++p) {
      FL_UNROLL for (int v = 0; v < kVectors; ++v) {
        squares[p][2 * v] = lower_halves(sums[2 * p][v], sums[second(p)][v]);
        squares[p][2 * v + 1] = upper_halves(sums[2 * p][v], sums[second(p)][v]);
      }
    }
    const auto* weights = reinterpret_cast<const int32_t*>(tile.gemm.weights);
    for (const ptrdiff_t offset : std::span(tile.gemm.slice_offsets, tile.gemm.kc)) {
      I32 rows[kPairs];
      FL_UNROLL for (int p = 0; p < kPairs; ++p) rows[p] = broadcast_words<int32_t, 4>(tile.inputs[2 * p] + offset);
      FL_UNROLL for (int v = 0; v < 2 * kVectors; v += 2) {
        const I32 columns[]{hn::Load(kI32, weights + v * kLanes), hn::Load(kI32, weights + (v + 1) * kLanes)};
        FL_UNROLL for (int i = 0; i < 2 * kPairs; ++i) {
          asm volatile(".arch armv8.2-a+dotprod+i8mm\nsmmla %0.4s, %1.16b, %2.16b"
                       : "+w"(squares[i / 2][v + i % 2].raw)
                       : "w"(rows[i / 2].raw), "w"(columns[i % 2].raw));
        }
      }
      if (kPixels == 1 && tile.gemm.streams_weights) fetch_ahead<2 * kVectors>(weights);
      if constexpr (kVectors == kMaxPanelWidth && kPixels > 1) tile.next_panel.fetch(2);
      weights += 2 * kVectors * kLanes;
    }
    FL_UNROLL for (int p = 0; p < kPixels; ++p) {
      FL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const I32* square = &squares[p / 2][2 * v];
        sums[p][v] = p % 2 == 0 ? lower_halves(square[0], square[1]) : upper_halves(square[0], square[1]);
      }
    }
  }
};

std::vector<GemmKernel> matrix_gemm_kernels() {
  return {declare<MatrixLoop>({"gemm/bytes_matrix", &Cpu::i8mm}, {.product = 0.5, .vector = 1, .packing = 1.5})};
}

#else

std::vector<GemmKernel> matrix_gemm_kernels() { return {}; }

#endif
FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

std::vector<GemmKernel> matrix_gemm_kernels() { return FL_DISPATCH(matrix_gemm_kernels)(); }

}  // namespace fastlite::compute
#endif
