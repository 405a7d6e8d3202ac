#include <algorithm>

#include "compute/depthwise/depthwise.h"

#define HWY_TARGET_INCLUDE "compute/depthwise/float_sweep.cc"
#include "compute/simd/foreach_target.h"

#include "compute/depthwise/sweep-inl.h"
#include "compute/epilogue/epilogue-inl.h"
#include "compute/simd/barrier-inl.h"

// A small square window on floats. Each column of inputs is loaded once, and added to the sums of all the pixels that
// read it.
FL_SIMD_BEGIN
namespace {

constexpr hn::Half<hn::ScalableTag<float>> kHalf;

HWY_INLINE const float* floats(const std::byte* bytes) { return reinterpret_cast<const float*>(bytes); }

// The ways to lay output rows on vectors. These have a vector each, and share the input rows between them.
template <int kWindow, int kCount>
struct WholeRows {
  static constexpr int kSize = kWindow;
  static constexpr int kRows = kCount;
  static constexpr int kSums = kCount;
  static constexpr int kInputs = kCount + kSize - 1;

  const std::byte* from[kInputs];
  std::byte* to[kCount];

  HWY_INLINE WholeRows(const SweptRows<float>& rows, int first, int spacing) {
    FL_UNROLL for (int i = 0; i < kInputs; ++i) from[i] = rows.input(first, i);
    FL_UNROLL for (int i = 0; i < kCount; ++i) to[i] = rows.output(first + i * spacing);
  }
  HWY_INLINE F32 load(int input, ptrdiff_t offset) const { return hn::LoadU(kF32, floats(from[input] + offset)); }
  static HWY_INLINE F32 per_channel(F32 values) { return values; }
  HWY_INLINE void store(F32 values, int sum, ptrdiff_t offset, int channels) const {
    store_first(values, kF32, reinterpret_cast<float*>(to[sum] + offset), channels);
  }
};

// Two rows in the halves of one vector, for channels that fill no more than one.
struct HalfRows : WholeRows<3, 2> {
  static constexpr int kSums = 1;
  static constexpr int kInputs = 3;

  HWY_INLINE HalfRows(const SweptRows<float>& rows, int first, int spacing) : WholeRows(rows, first, spacing) {}
  HWY_INLINE F32 load(int input, ptrdiff_t offset) const {
    return hn::Combine(kF32, hn::LoadU(kHalf, floats(from[input + 1] + offset)),
                       hn::LoadU(kHalf, floats(from[input] + offset)));
  }
  static HWY_INLINE F32 per_channel(F32 values) { return hn::ConcatLowerLower(kF32, values, values); }
  HWY_INLINE void store(F32 values, int /*sum*/, ptrdiff_t offset, int channels) const {
    store_first(hn::LowerHalf(kHalf, values), kHalf, reinterpret_cast<float*>(to[0] + offset), channels);
    store_first(hn::UpperHalf(kHalf, values), kHalf, reinterpret_cast<float*>(to[1] + offset), channels);
  }
};

template <typename Rows>
class Sweep {
 public:
  HWY_INLINE Sweep(const Depthwise& depthwise, const DepthwiseOperands& operands, Span channels)
      : min_(hn::Set(kF32, operands.epilogue->floats.clamp.min)),
        max_(hn::Set(kF32, operands.epilogue->floats.clamp.max)),
        channels_(channels.size()) {
    const float* block = floats(operands.weights) + channels.begin * block_vectors(depthwise);
    bias_ = Rows::per_channel(hn::Load(kF32, block));
    FL_UNROLL for (int tap = 0; tap < kSize * kSize; ++tap) {
      weights_[tap / kSize][tap % kSize] =
          Rows::per_channel(hn::Load(kF32, block + (kFloatBlockHeader + tap) * kLanes));
    }
  }

  HWY_INLINE void run(const Rows& rows, Pass pass) const {
    // sums[k] lack the columns from k on.
    Sums sums[kSize];
    FL_UNROLL for (Sums& pixel : sums) { FL_UNROLL for (F32& sum : pixel) sum = bias_; }
    advance<0>(rows, pass, sums);
    advance<1>(rows, pass, sums);
    if constexpr (kSize == 5) {
      advance<2>(rows, pass, sums);
      advance<3>(rows, pass, sums);
    }
    for (; pass.pixels > 0; --pass.pixels, pass.to += pass.to_step) advance<kSize - 1>(rows, pass, sums);
  }

 private:
  static constexpr int kSize = Rows::kSize;
  using Sums = F32[Rows::kSums];

  // Takes the next input column as each of the window's columns up to kLast.
  template <int kLast>
  HWY_INLINE void advance(const Rows& rows, Pass& pass, Sums (&sums)[kSize]) const {
    FL_UNROLL for (F32& sum : sums[0]) sum = bias_;
    if (HWY_LIKELY(pass.is_inside())) {
      FL_UNROLL for (int input = 0; input < Rows::kInputs; ++input) {
        const F32 value = in_register(rows.load(input, pass.from));
        FL_UNROLL for (int k = kLast; k >= 0; --k) {
          FL_UNROLL for (int i = 0; i < Rows::kSums; ++i) {
            const int row = input - i;
            if (row >= 0 && row < kSize) sums[k][i] = hn::MulAdd(value, weights_[row][k], sums[k][i]);
          }
        }
      }
    }
    pass.from += pass.step;
    FL_UNROLL for (int k = kLast; k >= 0; --k) {
      FL_UNROLL for (int i = 0; i < Rows::kSums; ++i) {
        if (k == kSize - 1) {
          rows.store(math::capped(math::floored(sums[k][i], min_), max_), i, pass.to, channels_);
        } else {
          sums[k + 1][i] = sums[k][i];
        }
      }
    }
  }

  F32 weights_[kSize][kSize];
  F32 bias_, min_, max_;
  int channels_;
};

// Computes the rows from `first` on, `spacing` apart, as far as they make whole groups. Returns the next one.
template <typename Rows>
HWY_NOINLINE int sweep_rows(const Depthwise& depthwise, const DepthwiseOperands& operands,
                            const DepthwiseRegion& region, int first, int spacing) {
  const SweptRows<float> image(depthwise, operands, region);
  const Sweep<Rows> sweep(depthwise, operands, region.channels);
  const int end = region.rows.end - (Rows::kRows - 1) * spacing;
  for (; first < end; first += Rows::kRows * spacing) {
    const Rows rows(image, first, spacing);
    for (int pass = 0; pass < image.passes(); ++pass) sweep.run(rows, image.pass(pass));
  }
  return first;
}

[[maybe_unused]] void sweep(const Depthwise& depthwise, const DepthwiseOperands& operands,
                            const DepthwiseRegion& region) {
  // Rows share inputs with those that are a dilation away.
  const int spacing = depthwise.y.dilation;
  sweep_region<float>(depthwise, operands, region, [&](const DepthwiseRegion& piece) HWY_ATTR {
    for (int phase = 0; phase < std::min(spacing, piece.rows.size()); ++phase) {
      int row = piece.rows.begin + phase;
      const auto take = [&](int count, auto* kernel) {
        if (row + (count - 1) * int64_t{spacing} < piece.rows.end)
          row = kernel(depthwise, operands, piece, row, spacing);
      };
      if (depthwise.y.size == 5) {
        if (piece.rows.size() % 3 != 1) take(3, sweep_rows<WholeRows<5, 3>>);
        take(2, sweep_rows<WholeRows<5, 2>>);
        take(1, sweep_rows<WholeRows<5, 1>>);
        continue;
      }
      if (piece.channels.size() <= kLanes / 2) take(2, sweep_rows<HalfRows>);
      take(4, sweep_rows<WholeRows<3, 4>>);
      take(2, sweep_rows<WholeRows<3, 2>>);
      take(1, sweep_rows<WholeRows<3, 1>>);
    }
  });
}

}  // namespace

DepthwiseKernel float_sweep_kernel() {
  if constexpr (kRegisters == 32) return sweep;
  return nullptr;
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

DepthwiseKernel float_sweep_kernel() { return FL_DISPATCH(float_sweep_kernel)(); }

}  // namespace fastlite::compute
#endif
