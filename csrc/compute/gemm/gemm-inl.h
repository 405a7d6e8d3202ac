// Included once for each target.
#if defined(FASTLITE_GEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_GEMM_INL_H
#undef FASTLITE_GEMM_INL_H
#else
#define FASTLITE_GEMM_INL_H
#endif

#include <cstring>
#include <span>

#include "compute/epilogue/epilogue-inl.h"
#include "compute/gemm/gemm.h"
#include "compute/simd/barrier-inl.h"

// The tiles of gemm.h, for any arithmetic. A policy names its Word and the Sum in a lane, says how many registers a
// vector of weights takes and how many it needs besides, and has `accumulate(sums, inputs, weights)`. With
// kTakesOneWord, that spreads a single input word over the lanes itself.
FL_SIMD_BEGIN

template <typename Word, int kSplit, bool kTakesOneWord = false>
HWY_INLINE auto broadcast_words(const std::byte* words) {
  const hn::ScalableTag<Word> tag;
  if constexpr (kSplit == kLanes) {
    return hn::LoadU(tag, reinterpret_cast<const Word*>(words));
  } else if constexpr (kSplit == 4) {
    return hn::LoadDup128(tag, reinterpret_cast<const Word*>(words));
  } else {
    std::conditional_t<kSplit == 2, uint64_t, Word> value;
    std::memcpy(&value, words, sizeof(value));
    if constexpr (kTakesOneWord) {
      return value;
    } else {
      return hn::BitCast(tag, hn::Set(hn::ScalableTag<decltype(value)>(), value));
    }
  }
}

inline constexpr int kCacheLine = 64;

// Weights that are read once and in order arrive sooner than by the processor's own guesses.
template <int kVectors>
HWY_INLINE void fetch_ahead(const void* weights) {
  constexpr int kDistance = 8192;
  FL_UNROLL for (int line = 0; line < kVectors * kVectorBytes; line += kCacheLine) {
    __builtin_prefetch(static_cast<const std::byte*>(weights) + kDistance + line);
  }
}

// The next panel's weights may be far from the core, so each step of each tile fetches a little of them into L2. Its
// first tile would otherwise wait for them all.
class NextPanel {
 public:
  HWY_INLINE NextPanel(const void* weights, int step_bytes, int tiles)
      : next_(static_cast<const std::byte*>(weights)),
        stride_(tiles * kCacheLine <= step_bytes ? kCacheLine : step_bytes / tiles) {}

  HWY_INLINE void fetch() {
    __builtin_prefetch(next_, 0, 2);
    next_ += stride_;
  }

 private:
  const std::byte* next_;
  ptrdiff_t stride_;
};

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

// The sum of a channel's lanes starts from its term.
template <int kSplit, typename Tag>
HWY_INLINE hn::Vec<Tag> in_first_lanes(Tag tag, hn::Vec<Tag> terms) {
  if constexpr (kSplit == 1) return terms;
  const auto first_lanes = hn::RebindMask(tag, (hn::Iota(kI32, 0) & hn::Set(kI32, kSplit - 1)) == hn::Zero(kI32));
  return hn::IfThenElseZero(first_lanes, terms);
}

template <int kSplit, typename Sum>
HWY_INLINE auto load_channel_terms(const Sum* terms) {
  const hn::ScalableTag<Sum> tag;
  if constexpr (kSplit == 1) return hn::LoadU(tag, terms);
  const I32 channels = hn::ShiftRight<hwy::FloorLog2(kSplit)>(hn::Iota(kI32, 0));
  return in_first_lanes<kSplit>(tag, hn::TableLookupLanes(hn::LoadU(tag, terms), hn::IndicesFromVec(tag, channels)));
}

// A deep split leaves few channels, so all pixels are folded together.
template <int kSplit, bool kWhole, typename Sums, int kPixels, int kVectors>
HWY_INLINE void finish_deep_split(const Gemm& gemm, Sums (&sums)[kPixels][kVectors], int first, int pixels) {
  constexpr int kChannels = kVectors * kLanes / kSplit;
  constexpr int kFolded = (kPixels * kVectors + kSplit - 1) / kSplit;
  Sums all[kPixels * kVectors], folded[1][kFolded];
  FL_UNROLL for (int i = 0; i < kPixels * kVectors; ++i) all[i] = sums[i / kVectors][i % kVectors];
  fold_lanes<kSplit>(all, folded[0]);
  const Epilogue& epilogue = *gemm.epilogue;
  const Destination to = gemm.to.from_pixel(first);
  if constexpr (kWhole && std::is_same_v<Sums, F32> && (kHasMaskedStores || kPixels * kChannels % kLanes == 0)) {
    if (epilogue.in_registers && gemm.channels == kChannels && epilogue.residual_channels == 0 &&
        treats_as_one_pixel(epilogue, kChannels, to)) {
      return finish_in_registers(epilogue, folded, 0, kPixels * kChannels, to);
    }
  }
  HWY_ALIGN hn::TFromV<Sums> block[kFolded + 1][kLanes];
  FL_UNROLL for (int i = 0; i <= kFolded; ++i) hn::Store(folded[0][i % kFolded], hn::DFromV<Sums>(), block[i]);
  HWY_NAMESPACE::finish_block(epilogue, {block, kChannels, pixels, gemm.channel, gemm.channels}, Destination(to));
}

// A tile that is not `kWhole` repeats its last pixel, and keeps its code small.
template <typename Policy, int kSplit, int kVectors, int kPixels, bool kWhole>
HWY_INLINE void multiply_tile(const Gemm& gemm, int first, int pixels, NextPanel& next_panel) {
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
      sums[p][v] = load_channel_terms<kSplit>(channel_terms + v * kLanes / kSplit);
    }
  }
  if constexpr (std::is_integral_v<Sum>) {
    if (gemm.pixel_terms != nullptr) {
      FL_UNROLL for (int p = 0; p < kPixels; ++p) {
        const Sums term = in_first_lanes<kSplit>(sum_tag, hn::Set(sum_tag, gemm.pixel_terms[pixel(p)]));
        FL_UNROLL for (Sums& sum : sums[p]) sum += term;
      }
    }
  }

  const auto* weights = reinterpret_cast<const Word*>(gemm.weights);
  const ptrdiff_t weight_step = kVectors * kLanes + (std::is_same_v<Word, float> && kSplit == 1 ? gemm.weight_gap : 0);
  for (const ptrdiff_t offset : std::span(gemm.step_offsets, gemm.steps)) {
    hn::Vec<decltype(word_tag)> columns[kVectors];
    FL_UNROLL for (int v = 0; v < kVectors; ++v) columns[v] = hn::LoadU(word_tag, weights + v * kLanes);
    FL_UNROLL for (int p = 0; p < kPixels; ++p) {
      auto input = broadcast_words<Word, kSplit, Policy::kTakesOneWord>(inputs[p] + offset);
      if constexpr (kSplit == kLanes && kVectors > 1) input = in_register(input);
      FL_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] = Policy::accumulate(sums[p][v], input, columns[v]);
    }
    if (kPixels == 1 && gemm.streams_weights) fetch_ahead<kVectors>(weights);
    weights += weight_step;
    // Large layers have the widest panels, whose tiles also leave registers for this.
    if constexpr (kVectors == kMaxPanelVectors && kPixels > 1) next_panel.fetch();
  }

  if constexpr (kSplit > 2) {
    finish_deep_split<kSplit, kWhole>(gemm, sums, first, pixels);
  } else {
    Sums totals[kPixels][(kVectors + kSplit - 1) / kSplit];
    FL_UNROLL for (int p = 0; p < kPixels; ++p) fold_lanes<kSplit>(sums[p], totals[p]);
    if constexpr (kWhole) {
      finish_tile(*gemm.epilogue, totals, kPixels, gemm.channel, gemm.channels, gemm.to.from_pixel(first));
    } else {
      finish_through_memory(*gemm.epilogue, totals, pixels, gemm.channel, gemm.channels, gemm.to.from_pixel(first));
    }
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
  NextPanel next_panel(gemm.next_weights, kVectors * kVectorBytes, gemm.pixels / kPixels);
  int first = 0;
  for (; first + kPixels <= gemm.pixels; first += kPixels) {
    multiply_tile<Policy, kSplit, kVectors, kPixels, true>(gemm, first, kPixels, next_panel);
  }
  if constexpr (kVectors == kMaxPanelVectors) {
    // Two half tiles would wait for a large layer's weights first, and only then do half of the work.
    if (first == 0 && gemm.pixels > kPixels / 2) {
      return multiply_tile<Policy, kSplit, kVectors, kPixels, false>(gemm, 0, gemm.pixels, next_panel);
    }
  }
  for (; first + 1 < gemm.pixels; first += kPixels / 2) {
    multiply_tile<Policy, kSplit, kVectors, kPixels / 2, false>(gemm, first, HWY_MIN(gemm.pixels - first, kPixels / 2),
                                                                next_panel);
  }
  if (first < gemm.pixels) multiply_tile<Policy, kSplit, kVectors, 1, true>(gemm, first, 1, next_panel);
}

template <typename Policy, int kSplit, int kVectors = (kSplit == 1 ? kMaxPanelVectors : 3)>
GemmKernel find_width(int vectors) {
  if constexpr (tile_pixels<Policy>(kVectors) > 0) {
    if (vectors == kVectors) return multiply<Policy, kSplit, kVectors>;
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
