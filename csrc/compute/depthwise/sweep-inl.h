// Included once for each target.
#if defined(FASTLITE_DEPTHWISE_SWEEP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_DEPTHWISE_SWEEP_INL_H
#undef FASTLITE_DEPTHWISE_SWEEP_INL_H
#else
#define FASTLITE_DEPTHWISE_SWEEP_INL_H
#endif

#include <algorithm>

#include "compute/depthwise/depthwise.h"
#include "compute/simd/simd-inl.h"

// What the kernels for small square windows share. They keep one vector's weights in registers, and sweep the window
// along whole rows.
FL_SIMD_BEGIN

// Rows that meet all channels before the next ones do.
inline constexpr int kSweptRows = 12;

// A short last band joins the one before.
HWY_INLINE int band_end(int begin, int end) { return end - begin < 2 * kSweptRows ? end : begin + kSweptRows; }

// A pass along a row, in bytes from column 0. Inputs outside [0, width) are padding.
struct Pass {
  ptrdiff_t from, step;
  size_t width;
  ptrdiff_t to, to_step;
  int pixels;

  bool is_inside() const { return static_cast<size_t>(from) < width; }
};

// The rows of one vector of channels, whose elements are T.
template <typename T>
class SweptRows {
 public:
  HWY_INLINE SweptRows(const Depthwise& depthwise, const DepthwiseOperands& operands, const DepthwiseRegion& region)
      : y_(depthwise.y),
        x_(depthwise.x),
        columns_(region.columns),
        pitch_(depthwise.channels * sizeof(T)),
        output_pitch_(operands.to.pitch),
        input_(operands.input + region.channels.begin * sizeof(T)),
        padding_(operands.scratch),
        output_(operands.to.output + region.channels.begin * sizeof(T)) {}

  // Row k of the window of that output row.
  HWY_INLINE const std::byte* input(int row, int k) const {
    const ptrdiff_t source = y_.first(row) + ptrdiff_t{k} * y_.dilation;
    return source >= 0 && source < y_.inputs ? input_ + source * x_.inputs * pitch_ : padding_;
  }
  HWY_INLINE std::byte* output(ptrdiff_t row) const { return output_ + row * x_.outputs * output_pitch_; }

  // A dilated window needs a pass for each column that it steps over.
  HWY_INLINE int passes() const { return std::min(x_.dilation, columns_.size()); }
  HWY_INLINE Pass pass(int index) const {
    const int column = columns_.begin + index;
    const int left = columns_.end - column;
    const int pixels = x_.dilation == 1 ? left : (left + x_.dilation - 1) / x_.dilation;
    return {x_.first(column) * pitch_, x_.dilation * pitch_,        static_cast<size_t>(x_.inputs * pitch_),
            column * output_pitch_,    x_.dilation * output_pitch_, pixels};
  }

 private:
  Sliding y_, x_;
  Span columns_;
  ptrdiff_t pitch_, output_pitch_;
  const std::byte* input_;
  const std::byte* padding_;
  std::byte* output_;
};

// Fills the scratch with a row of padding if the region needs one, and calls sweep(piece) for each vector of channels.
template <typename T, typename Sweep>
HWY_INLINE void sweep_region(const Depthwise& depthwise, const DepthwiseOperands& operands,
                             const DepthwiseRegion& region, const Sweep& sweep) {
  constexpr int kChannels = kVectorBytes / sizeof(T);
  if (const Span reach = depthwise.y.reach(region.rows); reach.begin < 0 || reach.end > depthwise.y.inputs) {
    const U8 padding = hn::Set(kU8, sizeof(T) == 1 ? operands.padding : 0);
    const ptrdiff_t end = ptrdiff_t{depthwise.x.inputs - 1} * depthwise.channels + kChannels;
    for (ptrdiff_t i = 0; i < end; i += std::max<ptrdiff_t>(depthwise.channels, kChannels)) {
      hn::StoreU(padding, kU8, reinterpret_cast<uint8_t*>(operands.scratch) + i * sizeof(T));
    }
  }
  for (Span rows{region.rows.begin, 0}; rows.begin < region.rows.end; rows.begin = rows.end) {
    rows.end = band_end(rows.begin, region.rows.end);
    for (int channel = region.channels.begin; channel < region.channels.end; channel += kChannels) {
      sweep(DepthwiseRegion{rows, region.columns, {channel, std::min(channel + kChannels, region.channels.end)}});
    }
  }
}

FL_SIMD_END

#endif
