// Included once for each target.
#if defined(FASTLITE_SPARSE_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_SPARSE_LOOP_INL_H
#undef FASTLITE_SPARSE_LOOP_INL_H
#else
#define FASTLITE_SPARSE_LOOP_INL_H
#endif

#include "compute/gemm/gemm-inl.h"

// After a ReLU, many channels are zero in all the pixels of a tile. The first panel lists the other, "live" slices of
// each tile, and all panels multiply only those. The sums are the same, as long as the weights are finite.
FL_SIMD_BEGIN

// With more of its slices live, listing them costs a narrow product more than it saves.
inline constexpr double kLargestLiveShare = 0.88;

// Returns how many are live. The list has, for each run, their count and then their indices within the run.
template <int kPixels>
HWY_NOINLINE int list_live_slices(const Gemm& gemm, int first_pixel, int32_t* list) {
  const int length = gemm.run_slices;
  int total = 0;
  for (int run = 0; run < gemm.kc; run += length) {
    const int32_t* inputs[kPixels];
    FL_UNROLL for (int p = 0; p < kPixels; ++p) {
      inputs[p] =
          reinterpret_cast<const int32_t*>(gemm.input + gemm.pixel_offsets[first_pixel + p] + gemm.slice_offsets[run]);
    }
    size_t count = 0;
    I32 indices = hn::Iota(kI32, 0);
    const auto add = [&](ptrdiff_t slice, I32 wanted_bits) FL_INLINE_LAMBDA {
      I32 any = hn::LoadU(kI32, inputs[0] + slice);
      FL_UNROLL for (int p = 1; p < kPixels; ++p) any |= hn::LoadU(kI32, inputs[p] + slice);
      const auto live = (any & wanted_bits) != hn::Zero(kI32);
      hn::StoreU(hn::Compress(indices, live), kI32, list + 1 + count);
      count += hn::CountTrue(kI32, live);
      indices += hn::Set(kI32, kLanes);
    };
    const I32 magnitude = hn::Set(kI32, INT32_MAX);
    int slice = 0;
    for (; slice + kLanes <= length; slice += kLanes) add(slice, magnitude);
    if (slice < length) add(slice, hn::IfThenElseZero(hn::FirstN(kI32, length - slice), magnitude));
    total += * list = static_cast<int32_t>(count);
    list += 1 + count;
  }
  return total;
}

// An instruction has `load_word`, whose result `accumulate_lane<0>` takes.
template <typename Dense>
struct SparseLoop : Dense {
  template <int kPixels, int kVectors>
  static HWY_INLINE void run(const auto& tile, F32 (&sums)[kPixels][kVectors]) {
    constexpr ptrdiff_t kStride = kVectors * kLanes;
    const Gemm& gemm = tile.gemm;
    const int32_t* live = gemm.live_slices->list(tile.first / kPixels);
    tile.start(sums);
    for (ptrdiff_t run = 0; run < gemm.kc; run += gemm.run_slices) {
      const float* weights = reinterpret_cast<const float*>(gemm.weights) + run * kStride;
      const ptrdiff_t origin = gemm.slice_offsets[run];
      const int32_t* const end = live + 1 + *live;
      for (++live; live < end; ++live) {
        const ptrdiff_t slice = *live;
        ptrdiff_t offset = origin + 4 * slice;
        asm("" : "+r"(offset));
        auto next = Dense::load_word(tile.inputs[0] + offset);
        F32 columns[kVectors];
        FL_UNROLL for (int v = 0; v < kVectors; ++v) columns[v] =
            hn::Load(kF32, weights + slice * kStride + v * kLanes);
        FL_UNROLL for (int p = 0; p < kPixels; ++p) {
          const auto word = next;
          if (p + 1 < kPixels) next = Dense::load_word(tile.inputs[p + 1] + offset);
          FL_UNROLL for (int v = 0; v < kVectors; ++v) {
            sums[p][v] = Dense::template accumulate_lane<0>(sums[p][v], word, columns[v]);
          }
        }
        if constexpr (is_widest_panel(kVectors)) tile.next_panel.fetch();
      }
    }
  }
};

// One tile in the middle decides for all.
template <int kPixels>
HWY_INLINE void find_live_slices(const Gemm& gemm, LiveSlices& live) {
  const int tiles = gemm.pixels / kPixels;
  live.tile_pixels = kPixels;
  live.pay =
      tiles > 0 && list_live_slices<kPixels>(gemm, tiles / 2 * kPixels, live.list(0)) <= kLargestLiveShare * gemm.kc;
  live.count = 0;
  for (int tile = 0; tile < tiles && live.pay; ++tile)
    live.count += list_live_slices<kPixels>(gemm, tile * kPixels, live.list(tile));
}

template <typename Dense, int kVectors>
void multiply_sparse(const Gemm& gemm) {
  constexpr int kMr = Dense::mr(kVectors);
  LiveSlices* const live = gemm.live_slices;
  if (live != nullptr && live->pay && live->tile_pixels != kMr) find_live_slices<kMr>(gemm, *live);
  if (live == nullptr || !live->pay) return multiply<Dense, kVectors>(gemm);
  NextPanel next_panel(gemm.next_weights, kVectors * kVectorBytes, static_cast<int>(live->count / gemm.kc));
  int first = 0;
  for (; first + kMr <= gemm.pixels; first += kMr) {
    multiply_tile<SparseLoop<Dense>, kVectors, kMr, true>(gemm, first, kMr, next_panel);
  }
  if (first == gemm.pixels) return;
  Gemm rest = gemm;
  rest.pixel_offsets += first;
  rest.pixels -= first;
  rest.to = gemm.to.from_pixel(first);
  multiply<Dense, kVectors>(rest);
}

// It reads the same packed weights as the dense loop.
template <typename Dense, int kVectors = kMaxPanelWidth>
GemmKernel skipping_zeros(GemmKernel kernel) {
  if constexpr (kVectors == 0) {
    kernel.skips_zeros = true;
    return kernel;
  } else {
    if constexpr (Dense::mr(kVectors) > 0) kernel.multiply[kVectors - 1] = multiply_sparse<Dense, kVectors>;
    return skipping_zeros<Dense, kVectors - 1>(kernel);
  }
}

FL_SIMD_END

#endif
