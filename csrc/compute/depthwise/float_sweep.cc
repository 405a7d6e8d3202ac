#include <algorithm>
#include <array>

#include "compute/depthwise/depthwise.h"

#define HWY_TARGET_INCLUDE "compute/depthwise/float_sweep.cc"
#include "compute/simd/foreach_target.h"

#include "compute/depthwise/sweep-inl.h"
#include "compute/epilogue/epilogue-inl.h"
#include "compute/simd/barrier-inl.h"

// A small square window on floats. Each column of inputs is loaded once, and added to the sums of all the pixels that
// read it. Every window must have a column within the image.
FL_SIMD_BEGIN
namespace {

constexpr hn::Half<hn::ScalableTag<float>> kHalf;

HWY_INLINE const float* floats(const std::byte* bytes) { return reinterpret_cast<const float*>(bytes); }
HWY_INLINE float* floats(std::byte* bytes) { return reinterpret_cast<float*>(bytes); }

HWY_INLINE F32 accumulate(F32 sum, F32 input, F32 weight) {
#if HWY_ARCH_ARM_A64
  // Left to itself, GCC moves the sums from one register to another.
  asm volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum.raw) : "w"(input.raw), "w"(weight.raw));
  return sum;
#else
  return hn::MulAdd(input, weight, sum);
#endif
}

// The ways to lay output rows on vectors. These have a vector each, and share the input rows between them.
template <int kWindow, int kStep, int kCount>
struct WholeRows {
  static constexpr int kSize = kWindow;
  static constexpr int kStride = kStep;
  static constexpr int kRows = kCount;
  static constexpr int kSums = kCount;
  static constexpr int kInputs = (kCount - 1) * kStride + kSize;

  const std::byte* from[kInputs];
  std::byte* to[kCount];

  HWY_INLINE WholeRows(const SweptRows<float>& rows, int first, int spacing) {
    FL_UNROLL for (int i = 0; i < kInputs; ++i) from[i] = rows.input(first, i);
    FL_UNROLL for (int i = 0; i < kCount; ++i) to[i] = rows.output(first + i * spacing);
  }
  HWY_INLINE F32 load(int input, ptrdiff_t offset) const { return hn::LoadU(kF32, floats(from[input] + offset)); }
  static HWY_INLINE F32 per_channel(const float* values) { return hn::Load(kF32, values); }
  HWY_INLINE void store(const F32 (&values)[kSums], ptrdiff_t offset, int channels) const {
    if (!kHasMaskedStores && HWY_LIKELY(channels == kLanes)) {
      FL_UNROLL for (int i = 0; i < kSums; ++i) hn::StoreU(values[i], kF32, floats(to[i] + offset));
    } else {
      FL_UNROLL for (int i = 0; i < kSums; ++i) hn::StoreN(values[i], kF32, floats(to[i] + offset), channels);
    }
  }
};

// Two rows in the halves of one vector, for channels that fill no more than one. Only the widest vectors take it.
struct HalfRows : WholeRows<3, 1, 2> {
  [[maybe_unused]] static constexpr int kSums = 1;
  [[maybe_unused]] static constexpr int kInputs = 3;

  HWY_INLINE HalfRows(const SweptRows<float>& rows, int first, int spacing) : WholeRows(rows, first, spacing) {}
  HWY_INLINE F32 load(int input, ptrdiff_t offset) const {
    return hn::Combine(kF32, hn::LoadU(kHalf, floats(from[input + 1] + offset)),
                       hn::LoadU(kHalf, floats(from[input] + offset)));
  }
  static HWY_INLINE F32 per_channel(const float* values) {
    return hn::Combine(kF32, hn::Load(kHalf, values), hn::Load(kHalf, values));
  }
  HWY_INLINE void store(const F32 (&values)[1], ptrdiff_t offset, int channels) const {
    store_first(hn::LowerHalf(kHalf, values[0]), kHalf, floats(to[0] + offset), channels);
    store_first(hn::UpperHalf(kHalf, values[0]), kHalf, floats(to[1] + offset), channels);
  }
};

template <typename Rows>
class Sweep {
 public:
  HWY_INLINE Sweep(const Depthwise& depthwise, const DepthwiseOperands& operands, Span channels)
      : block_(floats(operands.weights) + channels.begin * block_vectors(depthwise)),
        min_(hn::Set(kF32, operands.epilogue->floats.clamp.min)),
        max_(hn::Set(kF32, operands.epilogue->floats.clamp.max)),
        clamps_(operands.epilogue->floats.clamp != FloatRange{}),
        channels_(channels.size()) {
    if constexpr (kHoldsWeights) {
      FL_UNROLL for (int i = 0; i < kVectors; ++i) held_[i] = Rows::per_channel(block_ + i * kLanes);
    }
  }

  // Of the pass's pixels, the first `complete` have their window's last column within the image.
  HWY_INLINE void run(const Rows& rows, Pass pass, int complete) {
    // Pixel i is summed in sums[i % kOpen].
    Sums sums[kOpen];
    FL_UNROLL for (int pixel = 0; pixel < kOpen; ++pixel) start(sums[pixel]);
    take_columns<0, 0, kLast - kStride>(rows, pass, sums);
    pass.pixels -= complete;
    while (advance<0>(rows, pass, complete, sums)) {
    }
  }

 private:
  static constexpr int kSize = Rows::kSize;
  static constexpr int kStride = Rows::kStride;
  static constexpr int kLast = kSize - 1;
  static constexpr int kOpen = kLast / kStride;  // pixels of a row whose sums are under way
  static constexpr int kVectors = kFloatBlockHeader + kSize * kSize;
  static constexpr bool kHoldsWeights = kVectors + kOpen * Rows::kSums + Rows::kInputs + 2 <= kRegisters;
  using Sums = F32[Rows::kSums];
  using Inputs = F32[Rows::kInputs];

  // Those columns of kPixel's window, which may be padding.
  template <int kPixel, int kColumn, int kLastColumn>
  HWY_INLINE void take_columns(const Rows& rows, Pass& pass, Sums (&sums)[kOpen]) {
    if constexpr (kColumn <= kLastColumn) {
      if (HWY_LIKELY(pass.is_inside())) {
        Inputs inputs;
        load(rows, pass.from, inputs);
        add_column<kPixel, kColumn>(inputs, sums);
      }
      pass.from += pass.step;
      take_columns<kPixel, kColumn + 1, kLastColumn>(rows, pass, sums);
    }
  }

  // Finishes each of the sums from kPixel on. Returns false once the pass is done.
  template <int kPixel>
  HWY_INLINE bool advance(const Rows& rows, Pass& pass, int& complete, Sums (&sums)[kOpen]) {
    take_columns<kPixel, kLast - kStride + 1, kLast - 1>(rows, pass, sums);
    if (HWY_UNLIKELY(complete-- == 0)) {
      FL_UNROLL for (int i = 0; i < kOpen; ++i) {
        if (i < pass.pixels) finish(rows, pass, sums[(kPixel + i) % kOpen]);
      }
      return false;
    }
    Inputs inputs;
    load(rows, pass.from, inputs);
    pass.from += pass.step;
    add_column<kPixel, kLast>(inputs, sums);
    finish(rows, pass, sums[kPixel]);
    start(sums[kPixel]);
    add_column<kPixel, kLast, kOpen, kOpen>(inputs, sums);
    if constexpr (kPixel + 1 < kOpen) return advance<kPixel + 1>(rows, pass, complete, sums);
    return true;
  }

  // Otherwise the compiler would load all vectors ahead of the loop, and spill them.
  HWY_INLINE F32 load_again(int vector) {
    asm volatile("" : "+r"(block_));
    return Rows::per_channel(block_ + vector * kLanes);
  }

  template <int kRow = 0>
  static HWY_INLINE void load(const Rows& rows, ptrdiff_t offset, Inputs& inputs) {
    inputs[kRow] = in_register(rows.load(kRow, offset));
    if constexpr (kRow + 1 < Rows::kInputs) load<kRow + 1>(rows, offset, inputs);
  }

  // On ARM, copying a vector takes a multiplier's turn, and loading it again does not.
  HWY_INLINE void start(Sums& sums) {
    FL_UNROLL for (int i = 0; i < Rows::kSums; ++i) sums[i] = kHoldsWeights && !HWY_ARCH_ARM ? held_[0] : load_again(0);
  }

  // Adds a column of kPixel's window to the pixels from kNearest to kFarthest places after it that read it. Every index
  // is a constant, or GCC would keep the sums in memory.
  template <int kPixel, int kColumn, int kNearest = 0, int kFarthest = kOpen - 1, int kRow = 0, int kLater = kNearest>
  HWY_INLINE void add_column(const Inputs& inputs, Sums (&sums)[kOpen]) {
    constexpr int kVector = kFloatBlockHeader + kRow * kSize + kColumn - kLater * kStride;
    const F32 weight = kHoldsWeights ? held_[kVector] : in_register(load_again(kVector));
    FL_UNROLL for (int i = 0; i < Rows::kSums; ++i) {
      F32& sum = sums[(kPixel + kLater) % kOpen][i];
      sum = accumulate(sum, inputs[kRow + i * kStride], weight);
    }
    if constexpr (kLater < std::min(kFarthest, kColumn / kStride)) {
      add_column<kPixel, kColumn, kNearest, kFarthest, kRow, kLater + 1>(inputs, sums);
    } else if constexpr (kRow < kLast) {
      add_column<kPixel, kColumn, kNearest, kFarthest, kRow + 1>(inputs, sums);
    }
  }

  HWY_INLINE void finish(const Rows& rows, Pass& pass, Sums& sums) const {
    if (clamps_) {
      FL_UNROLL for (int i = 0; i < Rows::kSums; ++i) sums[i] = math::capped(math::floored(sums[i], min_), max_);
    }
    rows.store(sums, pass.to, channels_);
    pass.to += pass.to_step;
  }

  const float* block_;
  F32 held_[kVectors];
  F32 min_, max_;
  bool clamps_;
  int channels_;
};

// Computes the rows from `first` on, `spacing` apart, as far as they make whole groups. Returns the next one.
template <typename Rows>
HWY_NOINLINE int sweep_rows(const Depthwise& depthwise, const DepthwiseOperands& operands,
                            const DepthwiseRegion& region, int first, int spacing) {
  const SweptRows<float> image(depthwise, operands, region);
  Sweep<Rows> sweep(depthwise, operands, region.channels);
  const Sliding& x = depthwise.x;
  const int end = region.rows.end - (Rows::kRows - 1) * spacing;
  const int reaching = (x.inputs + x.before - x.extent() + Rows::kStride) / Rows::kStride;
  const int complete = std::min(region.columns.end, reaching) - region.columns.begin;
  for (; first < end; first += Rows::kRows * spacing) {
    const Rows rows(image, first, spacing);
    for (int pass = 0; pass < image.passes(); ++pass) {
      const int columns = std::max(complete - pass, 0);
      sweep.run(rows, image.pass(pass), x.dilation == 1 ? columns : (columns + x.dilation - 1) / x.dilation);
    }
  }
  return first;
}

template <int kSize, int kStride>
void sweep(const Depthwise& depthwise, const DepthwiseOperands& operands, const DepthwiseRegion& region) {
  constexpr int kMost = kSize == 5 && (kRegisters < 32 || kStride == 2) ? 2 : 4;
  constexpr std::array kKernels{sweep_rows<WholeRows<kSize, kStride, 1>>, sweep_rows<WholeRows<kSize, kStride, 2>>,
                                sweep_rows<WholeRows<kSize, kStride, std::min(3, kMost)>>,
                                sweep_rows<WholeRows<kSize, kStride, kMost>>};
  // Rows share inputs with those that are a dilation away.
  const int spacing = depthwise.y.dilation;
  const auto sweep_piece = [&](const DepthwiseRegion& piece) HWY_ATTR {
    for (int phase = 0; phase < std::min(spacing, piece.rows.size()); ++phase) {
      int row = piece.rows.begin + phase;
      if constexpr (kSize == 3 && kStride == 1 && kLanes > 8) {
        if (piece.channels.size() <= kLanes / 2) row = sweep_rows<HalfRows>(depthwise, operands, piece, row, spacing);
      }
      while (row < piece.rows.end) {
        const int left = spacing == 1 ? piece.rows.end - row : (piece.rows.end - row + spacing - 1) / spacing;
        row = kKernels[std::min(left, kMost) - 1](depthwise, operands, piece, row, spacing);
      }
    }
  };
  // Narrow vectors share a cache line, which must stay in L1 from the first one's pass to the last one's.
  const bool crowded = kVectorBytes < 64 && region.columns.size() > 16;
  const int height = crowded ? 4 * spacing : region.rows.size();
  for (int row = region.rows.begin; row < region.rows.end; row += height) {
    const Span rows{row, std::min(row + height, region.rows.end)};
    sweep_region<float>(depthwise, operands, {rows, region.columns, region.channels}, sweep_piece);
  }
}

}  // namespace

DepthwiseKernel float_sweep_kernel(const Window& window) {
  if (window.stride == 1) return window.size == 3 ? sweep<3, 1> : sweep<5, 1>;
  return window.size == 3 ? sweep<3, 2> : sweep<5, 2>;
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

DepthwiseKernel float_sweep_kernel(const Window& window) { return FL_DISPATCH(float_sweep_kernel)(window); }

}  // namespace fastlite::compute
#endif
