// Included once for each target.
#if defined(FASTLITE_GEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_GEMM_INL_H
#undef FASTLITE_GEMM_INL_H
#else
#define FASTLITE_GEMM_INL_H
#endif

#include <cstring>
#include <span>
#include <type_traits>
#include <utility>

#include "compute/epilogue/epilogue-inl.h"
#include "compute/gemm/gemm.h"
#include "compute/simd/barrier-inl.h"

// Makes the kernels of gemm.h from their inner loops. A loop is a type with
//   Sum            float or int32_t
//   kOperands, kKr as in GemmKernel
//   kPackedInputs  likewise, if it reads those
//   kSplit         how many adjacent lanes of the sums belong to one channel; they are added up afterwards
//   mr(vectors)    the pixels in a tile with that many vectors of sums for each, or 0 if they do not fit
//   run(tile, sums)  calls `tile.start(sums)`, and adds the products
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

inline constexpr int kCacheLine = 64;

// Weights that are read once and in order arrive sooner than by the processor's own guesses.
template <int kVectors>
HWY_INLINE void fetch_ahead(const void* weights) {
  constexpr int kDistance = 8192;
  FL_UNROLL for (int line = 0; line < kVectors * kVectorBytes; line += kCacheLine) {
    __builtin_prefetch(static_cast<const std::byte*>(weights) + kDistance + line);
  }
}

// The next panel's weights may be far from the core, so each slice of each tile fetches a little of them into L2. Its
// first tile would otherwise wait for them all.
class NextPanel {
 public:
  HWY_INLINE NextPanel(const void* weights, int slice_bytes, int tiles)
      : next_(static_cast<const std::byte*>(weights)),
        stride_(tiles * kCacheLine <= slice_bytes ? kCacheLine : slice_bytes / tiles) {}

  HWY_INLINE void fetch(int slices = 1) {
    __builtin_prefetch(next_, 0, 2);
    next_ += slices * stride_;
  }

 private:
  const std::byte* next_;
  ptrdiff_t stride_;
};

// Large layers have the widest panels, whose tiles also leave registers for a NextPanel.
constexpr bool is_widest_panel(int vectors) { return vectors == (kRegisters == 32 ? kMaxPanelWidth : 3); }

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
  if constexpr (kWhole && std::is_same_v<Sums, F32>) {
    if (epilogue.in_registers && gemm.channels == kChannels && epilogue.residual_channels == 0 &&
        treats_as_one_pixel(epilogue, kChannels, to)) {
      return finish_in_registers(epilogue, folded, 0, kPixels * kChannels, to);
    }
  }
  HWY_ALIGN hn::TFromV<Sums> block[kFolded + 1][kLanes];
  FL_UNROLL for (int i = 0; i <= kFolded; ++i) hn::Store(folded[0][i % kFolded], hn::DFromV<Sums>(), block[i]);
  HWY_NAMESPACE::finish_block(epilogue, {block, kChannels, pixels, gemm.channel, gemm.channels}, Destination(to));
}

// What an inner loop reads. A tile that is not `kWhole` repeats its last pixel, and keeps its code small.
template <int kSplit, int kPixels, bool kWhole>
struct Tile {
  const Gemm& gemm;
  int first;
  int pixels;
  NextPanel& next_panel;
  const std::byte* inputs[kPixels]{};

  HWY_INLINE int pixel(int p) const { return first + (kWhole ? p : HWY_MIN(p, pixels - 1)); }

  // Sets the sums to the terms of their channels and pixels.
  template <typename Sums, int kVectors>
  HWY_INLINE void start(Sums (&sums)[kPixels][kVectors]) const {
    const hn::DFromV<Sums> tag;
    const auto* terms = static_cast<const hn::TFromV<Sums>*>(gemm.channel_terms) + gemm.channel;
    FL_UNROLL for (auto& row : sums) {
      // On ARM, copying a vector takes a multiplier's turn, and loading it again does not.
      if constexpr (HWY_ARCH_ARM && kSplit == 1) asm volatile("" : "+r"(terms));
      FL_UNROLL for (int v = 0; v < kVectors; ++v) row[v] = load_channel_terms<kSplit>(terms + v * kLanes / kSplit);
    }
    if constexpr (std::is_same_v<Sums, I32>) {
      if (gemm.pixel_terms == nullptr) return;
      FL_UNROLL for (int p = 0; p < kPixels; ++p) {
        const Sums term = in_first_lanes<kSplit>(tag, hn::Set(tag, gemm.pixel_terms[pixel(p)]));
        FL_UNROLL for (Sums& sum : sums[p]) sum += term;
      }
    }
  }
};

template <typename Loop, bool kWhole, typename Sums, int kPixels, int kVectors>
HWY_INLINE void sum_tile(const Gemm& gemm, int first, int pixels, NextPanel& next_panel,
                         Sums (&sums)[kPixels][kVectors]) {
  Tile<Loop::kSplit, kPixels, kWhole> tile{gemm, first, pixels, next_panel};
  FL_UNROLL for (int p = 0; p < kPixels; ++p) {
    tile.inputs[p] = gemm.input + gemm.pixel_offsets[tile.pixel(p)];
    // Otherwise the compiler adds the base again for every slice.
    asm("" : "+r"(tile.inputs[p]));
  }
  Loop::run(tile, sums);
}

template <typename Loop, int kVectors, int kPixels, bool kWhole>
HWY_INLINE void multiply_tile(const Gemm& gemm, int first, int pixels, NextPanel& next_panel) {
  constexpr int kSplit = Loop::kSplit;
  using Sums = hn::Vec<hn::ScalableTag<typename Loop::Sum>>;
  Sums sums[kPixels][kVectors];
  sum_tile<Loop, kWhole>(gemm, first, pixels, next_panel, sums);

  if constexpr (kSplit > 2) {
    finish_deep_split<kSplit, kWhole>(gemm, sums, first, pixels);
  } else {
    Sums totals[kPixels][(kVectors + kSplit - 1) / kSplit];
    FL_UNROLL for (int p = 0; p < kPixels; ++p) fold_lanes<kSplit>(sums[p], totals[p]);
    if constexpr (kWhole || std::is_same_v<Sums, F32>) {
      finish_tile(*gemm.epilogue, totals, pixels, gemm.channel, gemm.channels, gemm.to.from_pixel(first));
    } else {
      finish_through_memory(*gemm.epilogue, totals, pixels, gemm.channel, gemm.channels, gemm.to.from_pixel(first));
    }
  }
}

template <typename Loop>
constexpr GemmKernel::PackedInputs packed_inputs_of() {
  if constexpr (requires { Loop::kPackedInputs; }) return Loop::kPackedInputs;
  return {};
}

// Shallow products spend much of their time between the loops over depth, so here the way to finish is chosen once for
// all whole tiles. The arguments are copied, since a store of bytes might change anything in memory. Returns the pixels
// that it did.
template <typename Loop, int kVectors, typename Scaler>
HWY_NOINLINE int multiply_bounded(const Gemm& shared) {
  constexpr int kMr = Loop::mr(kVectors);
  const Gemm gemm = shared;
  const Epilogue epilogue = *gemm.epilogue;
  const typename Scaler::Packer pack(epilogue.integers);
  NextPanel next_panel(gemm.next_weights, kVectors * kVectorBytes, gemm.pixels / kMr);
  auto* output = reinterpret_cast<uint8_t*>(gemm.to.output) + gemm.channel;
  int first = 0;
  for (; first + kMr <= gemm.pixels; first += kMr, output += kMr * gemm.to.pitch) {
    I32 sums[kMr][kVectors];
    sum_tile<Loop, true>(gemm, first, kMr, next_panel, sums);
    scale_tile<Scaler>(epilogue, sums, gemm.channel);
    store_as_bytes(sums, pack, nullptr, output, gemm.to.pitch, kVectors * kLanes);
  }
  return first;
}

template <typename Loop, int kVectors>
void multiply(const Gemm& gemm) {
  constexpr int kMr = Loop::mr(kVectors);
  NextPanel next_panel(gemm.next_weights, kVectors * kVectorBytes, gemm.pixels / kMr);
  int first = 0;
  if constexpr (kConvertsSlowly && Loop::kOperands == Operands::kBytes && Loop::kSplit == 1) {
    const Epilogue& epilogue = *gemm.epilogue;
    const bool suits = epilogue.in_registers && gemm.pixels >= kMr && gemm.channels == kVectors * kLanes;
    with_scaler(epilogue, {gemm.channel, gemm.channel + gemm.channels}, suits && epilogue.sum_offset != 0,
                [&]<typename Scaler>(std::type_identity<Scaler>) {
                  if constexpr (Scaler::kSumOffset != 0) first = multiply_bounded<Loop, kVectors, Scaler>(gemm);
                });
  }
  constexpr bool kHasSmallTiles = kMr > 4 && std::is_same_v<typename Loop::Sum, float> && Loop::kSplit == 1;
  // A pixel alone would wait for its sums, so it shares two small tiles with the last whole one's.
  for (; first + kMr <= gemm.pixels && !(kHasSmallTiles && first + kMr + 1 == gemm.pixels && kMr == 6); first += kMr) {
    multiply_tile<Loop, kVectors, kMr, true>(gemm, first, kMr, next_panel);
  }
  if constexpr (kHasSmallTiles) {
    // Streaming models have few pixels, so what is left may be much of the work.
    for (; first + 3 < gemm.pixels; first += 4) {
      multiply_tile<Loop, kVectors, 4, true>(gemm, first, 4, next_panel);
    }
    if (first + 3 == gemm.pixels) multiply_tile<Loop, kVectors, 3, true>(gemm, first, 3, next_panel);
    if (first + 2 == gemm.pixels) multiply_tile<Loop, kVectors, 2, true>(gemm, first, 2, next_panel);
    if (first + 1 == gemm.pixels) multiply_tile<Loop, kVectors, 1, true>(gemm, first, 1, next_panel);
  } else if constexpr (kMr > 1) {
    if constexpr (kVectors == kMaxPanelWidth && kVectorBytes == 64) {
      // Two half tiles would wait for a large layer's weights first, and only then do half of the work.
      if (first == 0 && gemm.pixels > kMr / 2) {
        return multiply_tile<Loop, kVectors, kMr, false>(gemm, 0, gemm.pixels, next_panel);
      }
    }
    // Pixels that are packed two by two must stay together.
    constexpr int kHalf = packed_inputs_of<Loop>().pixels == 2 ? (kMr + 2) / 4 * 2 : kMr / 2;
    for (; first + 1 < gemm.pixels; first += kHalf) {
      multiply_tile<Loop, kVectors, kHalf, false>(gemm, first, HWY_MIN(gemm.pixels - first, kHalf), next_panel);
    }
    if (first < gemm.pixels) multiply_tile<Loop, kVectors, 1, true>(gemm, first, 1, next_panel);
  }
}

// The entry for an inner loop, with each width of panel that fits its registers.
template <typename Loop, int kVectors = (Loop::kSplit == 1 ? kMaxPanelWidth : 3)>
GemmKernel declare(KernelId id, GemmKernel::Cost cost, bool (*suits)(const GemmProblem&) = nullptr) {
  if constexpr (kVectors == 0) {
    return {id, Loop::kOperands, Loop::kKr, 0, kLanes / Loop::kSplit, {}, cost, suits, packed_inputs_of<Loop>()};
  } else {
    GemmKernel kernel = declare<Loop, kVectors - 1>(id, cost, suits);
    if constexpr (Loop::mr(kVectors) > 0) {
      kernel.multiply[kVectors - 1] = multiply<Loop, kVectors>;
      kernel.nr = kVectors * kernel.channel_step;
    }
    return kernel;
  }
}

// The largest `mr` up to `fitting`. Past 8, the pixels' pointers would not fit in registers.
constexpr int largest_mr(int fitting) { return fitting >= 8 ? 8 : fitting >= 6 ? 6 : fitting >= 4 ? 4 : 0; }

// Spreads each slice of a pixel over a vector, and multiplies that by each vector of weights. With a kr over 1 a
// channel has as many lanes, which fills the vectors when the channels alone would not.
//
// An instruction names its Word, Sum and kOperands, says how many registers a vector of weights takes and how many it
// needs besides, and has `accumulate(sums, inputs, weights)`.
template <typename Instruction, int kWords = 1>
struct BroadcastLoop : Instruction {
  using Word = typename Instruction::Word;
  static constexpr int kKr = kWords;
  static constexpr int kSplit = kWords;
  static constexpr int mr(int vectors) {
    return largest_mr((kRegisters - Instruction::kSpareRegisters) / vectors - Instruction::kWeightRegisters);
  }

  template <typename Sums, int kPixels, int kVectors>
  static HWY_INLINE void run(const auto& tile, Sums (&sums)[kPixels][kVectors]) {
    const Gemm& gemm = tile.gemm;
    const hn::ScalableTag<Word> tag;
    tile.start(sums);
    const auto* weights = reinterpret_cast<const Word*>(gemm.weights);
    const ptrdiff_t stride = kVectors * kLanes + (std::is_same_v<Word, float> && kKr == 1 ? gemm.weight_gap : 0);
    for (const ptrdiff_t offset : std::span(gemm.slice_offsets, gemm.kc)) {
      hn::Vec<decltype(tag)> columns[kVectors];
      FL_UNROLL for (int v = 0; v < kVectors; ++v) columns[v] = hn::LoadU(tag, weights + v * kLanes);
      FL_UNROLL for (int p = 0; p < kPixels; ++p) {
        auto input = broadcast_words<Word, kKr>(tile.inputs[p] + offset);
        if constexpr (kKr == kLanes && kVectors > 1) input = in_register(input);
        FL_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] =
            Instruction::accumulate(sums[p][v], input, columns[v]);
      }
      if (kPixels == 1 && gemm.streams_weights) fetch_ahead<kVectors>(weights);
      weights += stride;
      if constexpr (is_widest_panel(kVectors) && kPixels > 1) tile.next_panel.fetch();
    }
  }
};

// Fills GemmKernel::PackedInputs, with slices that grow from kSliceBytes to kPackedBytes. `copy(sources, target)` packs
// kCopiedBytes of each of kPixels pixels; what it writes past a run's last slice is overwritten by the next run.
template <int kPixels, int kCopiedBytes, int kSliceBytes, int kPackedBytes>
HWY_INLINE void pack_runs(const PixelRuns& from, std::byte* to, const auto& copy) {
  constexpr int kGrowth = kPixels * kPackedBytes / kSliceBytes;
  const auto [input, pixel_offsets, run_offsets, run_bytes] = from;
  const ptrdiff_t packed_run = (run_bytes + kSliceBytes - 1) / kSliceBytes * kSliceBytes * kGrowth;
  for (size_t first = 0; first < pixel_offsets.size(); first += kPixels) {
    const std::byte* origins[kPixels];
    FL_UNROLL for (int p = 0; p < kPixels; ++p) origins[p] =
        input + pixel_offsets[HWY_MIN(first + p, pixel_offsets.size() - 1)];
    for (const ptrdiff_t run : run_offsets) {
      for (ptrdiff_t done = 0; done < run_bytes; done += kCopiedBytes) {
        const std::byte* sources[kPixels];
        FL_UNROLL for (int p = 0; p < kPixels; ++p) sources[p] = origins[p] + run + done;
        copy(sources, to + done * kGrowth);
      }
      to += packed_run;
    }
  }
}

// For GemmKernel::reorder_weights: each vector gets the first halves of its words, and then the second halves.
inline void separate_halves(std::byte* vectors, size_t bytes) {
  for (auto* at = reinterpret_cast<int16_t*>(vectors); bytes > 0; bytes -= kVectorBytes, at += 2 * kLanes) {
    const I16 halves = hn::LoadU(kI16, at);
    hn::StoreU(hn::ConcatLowerLower(kI16, hn::ConcatOdd(kI16, halves, halves), hn::ConcatEven(kI16, halves, halves)),
               kI16, at);
  }
}

// Splits pay for adding up lanes, and deep ones for finishing from memory. The figures were fitted on a Zen 5.
constexpr GemmKernel::Cost split_cost(int split, double product = 1) {
  return {.product = 1.05 * product, .vector = 2.1, .panel = split > 2 ? 15.0 : 2.0};
}

FL_SIMD_END

#endif
