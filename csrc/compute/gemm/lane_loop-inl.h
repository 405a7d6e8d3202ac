// Included once for each target.
#if defined(FASTLITE_LANE_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_LANE_LOOP_INL_H
#undef FASTLITE_LANE_LOOP_INL_H
#else
#define FASTLITE_LANE_LOOP_INL_H
#endif

#include "compute/gemm/gemm-inl.h"

FL_SIMD_BEGIN

// Loads four slices of a pixel at once, and multiplies the weights by each in turn. An instruction has `load_words`,
// which may read four words wherever there is one, and `accumulate_lane<kLane>(sums, words, weights)`.
//
// With kOnePixel each of the four has sums of its own, so that no product waits for the one before.
template <typename Instruction, bool kOnePixel = false>
struct LaneLoop : Instruction {
  using Word = typename Instruction::Word;
  static constexpr int kKr = 1;
  static constexpr int kSplit = 1;
  static constexpr int mr(int vectors) {
    // The same widths as for many pixels let both share their packed weights.
    if (kOnePixel) return BroadcastLoop<Instruction>::mr(vectors) > 0 ? 1 : 0;
    return largest_mr((kRegisters - 2) / (vectors + 1));
  }

  template <typename Sums, int kPixels, int kVectors>
  static HWY_INLINE void run(const auto& tile, Sums (&sums)[kPixels][kVectors]) {
    const Gemm& gemm = tile.gemm;
    const hn::ScalableTag<Word> tag;
    tile.start(sums);
    Sums others[3][kVectors];
    FL_UNROLL for (auto& lane : others) { FL_UNROLL for (Sums& sum : lane) sum = hn::Zero(hn::DFromV<Sums>()); }
    const auto* weights = reinterpret_cast<const Word*>(gemm.weights);
    const ptrdiff_t stride = kVectors * kLanes + (std::is_same_v<Word, float> ? gemm.weight_gap : 0);

    decltype(Instruction::load_words(nullptr)) words[kPixels];
    hn::Vec<decltype(tag)> next;
    const auto load_words = [&](ptrdiff_t offset) HWY_ATTR __attribute__((always_inline)) {
      next = hn::LoadU(tag, weights);
      FL_UNROLL for (int p = 0; p < kPixels; ++p) words[p] = Instruction::load_words(tile.inputs[p] + offset);
    };
    // Each vector of weights is loaded while the one before is multiplied, for the cores that run in order.
    const auto add_slice = [&]<size_t kLane>(hwy::SizeTag<kLane> /*lane*/, bool more) HWY_ATTR
        __attribute__((always_inline)) {
          // One pixel is bound by its loads, which ARM makes two at a time if they are together.
          constexpr bool kLoadsFirst = kOnePixel && HWY_ARCH_ARM_A64;
          hn::Vec<decltype(tag)> columns[kVectors];
          if constexpr (kLoadsFirst) {
            asm volatile("" : "+r"(weights));
            FL_UNROLL for (int v = 0; v < kVectors; ++v) columns[v] = hn::LoadU(tag, weights + v * kLanes);
            asm volatile("" ::: "memory");
          }
          FL_UNROLL for (int v = 0; v < kVectors; ++v) {
            const auto column = kLoadsFirst ? columns[v] : next;
            if (v + 1 < kVectors || more)
              next = hn::LoadU(tag, weights + (v + 1 < kVectors ? (v + 1) * kLanes : stride));
            FL_UNROLL for (int p = 0; p < kPixels; ++p) {
              Sums& sum = kOnePixel && kLane > 0 ? others[(kLane + 2) % 3][v] : sums[p][v];
              sum = Instruction::template accumulate_lane<kLane>(sum, words[p], column);
            }
          }
          weights += stride;
        };

    const ptrdiff_t* const end = gemm.slice_offsets + gemm.kc;
    const ptrdiff_t* const lone = end - gemm.lone_slices;
    for (const ptrdiff_t* slice = gemm.slice_offsets; slice < end;) {
      ptrdiff_t offset = *slice;
      int left = slice < lone ? gemm.run_slices : 1;
      slice += left;
      for (; left >= 4; left -= 4, offset += 16) {
        // On x86 so many prefetches at once hold up the loads.
        if (HWY_ARCH_ARM && kPixels == 1 && gemm.streams_weights) fetch_ahead<4 * kVectors>(weights);
        if constexpr (kVectors == kMaxPanelWidth && kPixels > 1) tile.next_panel.fetch(4);
        load_words(offset);
        add_slice(hwy::SizeTag<0>(), true);
        add_slice(hwy::SizeTag<1>(), true);
        add_slice(hwy::SizeTag<2>(), true);
        add_slice(hwy::SizeTag<3>(), false);
      }
      if (left == 0) continue;
      load_words(offset);
      add_slice(hwy::SizeTag<0>(), false);
      if (left == 1) continue;
      next = hn::LoadU(tag, weights);
      add_slice(hwy::SizeTag<1>(), false);
      if (left == 2) continue;
      next = hn::LoadU(tag, weights);
      add_slice(hwy::SizeTag<2>(), false);
    }
    if constexpr (kOnePixel) {
      FL_UNROLL for (int v = 0; v < kVectors; ++v) sums[0][v] =
          (sums[0][v] + others[0][v]) + (others[1][v] + others[2][v]);
    }
  }
};

// ARM multiplies by a lane of a register, and x86 spreads a word as it loads it.
template <typename Instruction>
using FastestLoop = std::conditional_t<HWY_ARCH_ARM_A64, LaneLoop<Instruction>, BroadcastLoop<Instruction>>;

FL_SIMD_END

#endif
