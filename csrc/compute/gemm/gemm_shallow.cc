#include "compute/gemm/gemm.h"

#include <algorithm>
#include <array>

#define HWY_TARGET_INCLUDE "compute/gemm/gemm_shallow.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/block_packer-inl.h"
#include "compute/gemm/gemm-inl.h"
#include "compute/simd/barrier-inl.h"
#include "compute/simd/dot-inl.h"

// Products of bytes with so few slices that most of their time goes to the epilogue.
// Tiles of about eight vectors are small enough for the processor to overlap one's epilogue with the next one's
// products, and leave registers for all that the epilogue needs.
#if HWY_TARGET == HWY_AVX3
FL_SIMD_BEGIN
namespace {

// By the words of bytes in a pixel: where each word of consecutive pixels lies once four vectors of sums are packed.
constexpr auto kWordOrders = [] {
  std::array<std::array<uint8_t, kLanes>, kLanes + 1> orders{};
  for (int words = 1; words <= kLanes; ++words) {
    for (int i = 0; i < kLanes; ++i) {
      const int vector = i / words * ((words + 3) / 4) + i % words / 4;
      orders[words][i] = i % words % 4 * 4 + vector % 4;
    }
  }
  return orders;
}();

// The pixels in a vector of bytes, and in a tile.
constexpr int sharing_pixels(int vectors) { return 4 / vectors; }
constexpr int shallow_tile_pixels(int vectors) { return vectors == 3 ? 3 : 2 * sharing_pixels(vectors); }

// Everything is a local value, since the compiler keeps larger objects in memory.
template <int kVectors, bool kPixelTerms>
HWY_NOINLINE void multiply_panel(const Gemm& shared) {
  constexpr int kSharing = sharing_pixels(kVectors);
  constexpr int kPixels = shallow_tile_pixels(kVectors);
  const Gemm gemm = shared;
  const BlockPacker pack(gemm.epilogue->integers);
  const ptrdiff_t pitch = gemm.to.pitch;
  // Whether the pixels that share a vector are stored at once.
  const bool dense = kSharing == 1 || (pitch == gemm.channels && gemm.channels % 4 == 0);
  const uint64_t stored = ~uint64_t{0} >> (kVectorBytes - gemm.channels * (dense ? kSharing : 1));
  const uint8_t* words_order = kWordOrders[dense ? (gemm.channels + 3) / 4 : kVectors * 4].data();
  const auto order = hn::IndicesFromVec(kI32, hn::PromoteTo(kI32, hn::LoadU(Narrow<uint8_t>(), words_order)));
  I32 starts[kVectors];
  F32 scales[kVectors];
  FL_UNROLL for (int v = 0; v < kVectors; ++v) {
    starts[v] = hn::LoadU(kI32, static_cast<const int32_t*>(gemm.channel_terms) + gemm.channel + v * kLanes);
    scales[v] = hn::LoadU(kF32, gemm.epilogue->scales + gemm.channel + v * kLanes);
  }

  for (ptrdiff_t next = 0; next < gemm.pixels; next += kPixels) {
    // The last tile overlaps the one before.
    const ptrdiff_t first = std::min<ptrdiff_t>(next, gemm.pixels - kPixels);
    const std::byte* inputs[kPixels];
    I32 sums[kPixels][kVectors];
    FL_UNROLL for (int p = 0; p < kPixels; ++p) {
      inputs[p] = gemm.input + gemm.pixel_offsets[first + p];
      asm("" : "+r"(inputs[p]));
      FL_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[p][v] = in_register(kPixelTerms ? starts[v] + hn::Set(kI32, gemm.pixel_terms[first + p]) : starts[v]);
      }
    }
    const auto* weights = reinterpret_cast<const int32_t*>(gemm.weights);
    for (const ptrdiff_t offset : std::span(gemm.slice_offsets, gemm.kc)) {
      I32 columns[kVectors];
      FL_UNROLL for (int v = 0; v < kVectors; ++v) columns[v] = in_register(hn::Load(kI32, weights + v * kLanes));
      FL_UNROLL for (int p = 0; p < kPixels; ++p) {
        const I32 input = broadcast_words<int32_t, 1>(inputs[p] + offset);
        FL_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] = NativeDot::quads(sums[p][v], input, columns[v]);
      }
      weights += kVectors * kLanes;
    }

    std::byte* output = gemm.to.output + gemm.channel + first * pitch;
    FL_UNROLL for (int p = 0; p < kPixels; p += kSharing, output += kSharing * pitch) {
      I32 scaled[4];
      FL_UNROLL for (int i = 0; i < kSharing * kVectors; ++i) {
        scaled[i] = nearest_integer(hn::ConvertTo(kF32, sums[p + i / kVectors][i % kVectors]) * scales[i % kVectors]);
      }
      if constexpr (kVectors == 3) scaled[3] = scaled[2];
      const I32 words = hn::TableLookupLanes(hn::BitCast(kI32, pack(scaled)), order);
      _mm512_mask_storeu_epi8(output, stored, words.raw);
      if (dense) continue;
      FL_UNROLL for (int i = 1; i < kSharing; ++i) {
        constexpr int kShare = kVectorBytes / kSharing;
        _mm512_mask_storeu_epi8(output + i * (pitch - kShare), stored << (i * kShare), words.raw);
      }
    }
  }
}

}  // namespace

bool multiply_shallow(const Gemm& gemm) {
  constexpr std::array kPlain{multiply_panel<1, false>, multiply_panel<2, false>, multiply_panel<3, false>,
                              multiply_panel<4, false>};
  constexpr std::array kWithTerms{multiply_panel<1, true>, multiply_panel<2, true>, multiply_panel<3, true>,
                                  multiply_panel<4, true>};
  const int width = (gemm.channels - 1) / kLanes;
  if (!gemm.epilogue->in_registers || gemm.pixels < shallow_tile_pixels(width + 1)) return false;
  (gemm.pixel_terms != nullptr ? kWithTerms : kPlain)[width](gemm);
  return true;
}

FL_SIMD_END
#endif
