// Included once for each target.
#if defined(FASTLITE_GEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_GEMM_INL_H
#undef FASTLITE_GEMM_INL_H
#else
#define FASTLITE_GEMM_INL_H
#endif

#include <cstring>
#include <span>

#include "compute/epilogue-inl.h"
#include "compute/gemm.h"

// The tiles of gemm.h, for any arithmetic. A policy names its Word and the Sum in a lane, says how many registers a
// vector of weights takes and how many it needs besides, and has `accumulate(sums, inputs, weights)`.
FL_SIMD_BEGIN

template <typename Word, int kSplit>
HWY_INLINE auto broadcast_words(const std::byte* words) {
  const hn::ScalableTag<Word> tag;
  if constexpr (kSplit == kLanes) {
    return hn::LoadU(tag, reinterpret_cast<const Word*>(words));
  } else if constexpr (kSplit == 4) {
    return hn::LoadDup128(tag, reinterpret_cast<const Word*>(words));
  } else {
    std::conditional_t<kSplit == 2, uint64_t, Word> value;
    std::memcpy(&value, words, sizeof(value));
    return hn::BitCast(tag, hn::Set(hn::ScalableTag<decltype(value)>(), value));
  }
}

// Sums each kSplit adjacent lanes.
template <int kSplit, typename Sums, int kVectors, int kFolded>
HWY_INLINE void fold_lanes(const Sums (&sums)[kVectors], Sums (&folded)[kFolded]) {
  if constexpr (kSplit == 1) {
    FL_UNROLL for (int v = 0; v < kVectors; ++v) folded[v] = sums[v];
  } else {
    const hn::DFromV<Sums> tag;
    Sums halved[(kVectors + 1) / 2];
    FL_UNROLL for (int v = 0; v < kVectors; v += 2) {
      const Sums next = sums[HWY_MIN(v + 1, kVectors - 1)];
      halved[v / 2] = hn::ConcatEven(tag, next, sums[v]) + hn::ConcatOdd(tag, next, sums[v]);
    }
    fold_lanes<kSplit / 2>(halved, folded);
  }
}

// A tile that is not `kWhole` repeats its last pixel, and keeps its code small.
template <typename Policy, int kSplit, int kVectors, int kPixels, bool kWhole>
HWY_INLINE void multiply_tile(const Gemm& gemm, int first, int pixels) {
  using Word = typename Policy::Word;
  using Sum = typename Policy::Sum;
  const hn::ScalableTag<Word> word_tag;
  const hn::ScalableTag<Sum> sum_tag;
  using Sums = hn::Vec<decltype(sum_tag)>;
  const Sum* channel_terms = static_cast<const Sum*>(gemm.channel_terms) + gemm.channel;
  const auto pixel = [&](int p) HWY_ATTR { return first + (kWhole ? p : HWY_MIN(p, pixels - 1)); };

  const std::byte* inputs[kPixels];
  Sums sums[kPixels][kVectors];
  FL_UNROLL for (int p = 0; p < kPixels; ++p) {
    inputs[p] = gemm.input + gemm.pixel_offsets[pixel(p)];
    // Otherwise the compiler adds the base again at every step.
    asm("" : "+r"(inputs[p]));
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      sums[p][v] = kSplit == 1 ? hn::LoadU(sum_tag, channel_terms + v * kLanes) : hn::Zero(sum_tag);
    }
  }

  const auto* weights = reinterpret_cast<const Word*>(gemm.weights);
  for (const ptrdiff_t offset : std::span(gemm.step_offsets, gemm.steps)) {
    hn::Vec<decltype(word_tag)> columns[kVectors];
    FL_UNROLL for (int v = 0; v < kVectors; ++v) columns[v] = hn::Load(word_tag, weights + v * kLanes);
    FL_UNROLL for (int p = 0; p < kPixels; ++p) {
      const auto input = broadcast_words<Word, kSplit>(inputs[p] + offset);
      FL_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] = Policy::accumulate(sums[p][v], input, columns[v]);
    }
    weights += kVectors * kLanes;
  }

  constexpr int kFolded = (kVectors + kSplit - 1) / kSplit;
  Sums totals[kPixels][kFolded];
  FL_UNROLL for (int p = 0; p < kPixels; ++p) {
    fold_lanes<kSplit>(sums[p], totals[p]);
    if constexpr (kSplit > 1) {
      FL_UNROLL for (int v = 0; v < kFolded; ++v) totals[p][v] += hn::LoadU(sum_tag, channel_terms + v * kLanes);
    }
  }
  if constexpr (std::is_integral_v<Sum>) {
    if (gemm.pixel_terms != nullptr) {
      FL_UNROLL for (int p = 0; p < kPixels; ++p) {
        FL_UNROLL for (Sums& total : totals[p]) total += hn::Set(sum_tag, gemm.pixel_terms[pixel(p)]);
      }
    }
  }
  const Destination to = gemm.to.from_pixel(first);
  // Deep splits have long loops, beside which the way through memory costs little.
  if constexpr (kWhole && kSplit <= 2) {
    finish_tile(*gemm.epilogue, totals, kPixels, gemm.channel, gemm.channels, to);
  } else {
    finish_through_memory(*gemm.epilogue, totals, pixels, gemm.channel, gemm.channels, to);
  }
}

// As many as the registers hold. Past 8, their pointers would not fit.
template <typename Policy>
constexpr int tile_pixels(int vectors) {
  const int fitting = (kRegisters - Policy::kSpareRegisters) / vectors - Policy::kWeightRegisters;
  return fitting >= 8 ? 8 : fitting >= 6 ? 6 : fitting >= 4 ? 4 : 0;
}

template <typename Policy, int kSplit, int kVectors>
void multiply(const Gemm& gemm) {
  constexpr int kPixels = tile_pixels<Policy>(kVectors);
  int first = 0;
  for (; first + kPixels <= gemm.pixels; first += kPixels) {
    multiply_tile<Policy, kSplit, kVectors, kPixels, true>(gemm, first, kPixels);
  }
  for (; first + 1 < gemm.pixels; first += kPixels / 2) {
    multiply_tile<Policy, kSplit, kVectors, kPixels / 2, false>(gemm, first, HWY_MIN(gemm.pixels - first, kPixels / 2));
  }
  if (first < gemm.pixels) multiply_tile<Policy, kSplit, kVectors, 1, true>(gemm, first, 1);
}

template <typename Policy, int kSplit, int kVectors = (kSplit == 1 ? kMaxPanelVectors : 3)>
GemmKernel find_width(int vectors) {
  if constexpr (tile_pixels<Policy>(kVectors) > 0) {
    if (vectors == kVectors) return {multiply<Policy, kSplit, kVectors>, tile_pixels<Policy>(kVectors)};
  }
  if constexpr (kVectors > 1) return find_width<Policy, kSplit, kVectors - 1>(vectors);
  return {};
}

// Splits of less than a whole vector pay only where vectors are wide.
template <typename Policy>
GemmKernel find_kernel(int split, int vectors) {
  if (split == 1) return find_width<Policy, 1>(vectors);
  if (split == kLanes) return find_width<Policy, kLanes>(vectors);
  if constexpr (kLanes == 16 && Policy::kWeightRegisters == 1) {
    if (split == 2) return find_width<Policy, 2>(vectors);
    if (split == 4) return find_width<Policy, 4>(vectors);
  }
  return {};
}

FL_SIMD_END

#endif
