// Included once for each target.
#if defined(FASTLITE_DEPTHWISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_DEPTHWISE_INL_H
#undef FASTLITE_DEPTHWISE_INL_H
#else
#define FASTLITE_DEPTHWISE_INL_H
#endif

#include <algorithm>

#include "compute/depthwise.h"
#include "compute/epilogue-inl.h"

// The loops that float and byte depthwise convolutions share. Both see the window as some "lines" of 32-bit elements:
// input rows, or quads of them. A tile loads each element of a line once, for all the pixels that it takes part in.
FL_SIMD_BEGIN

// The columns of a window that a tile takes at once, and the inputs from one of its pixels to the next. With one
// column, any window and stride will do.
template <int kColumnCount, int kStrideCount>
struct TileShape {
  static constexpr int kColumns = kColumnCount;
  static constexpr int kStride = kStrideCount;
  static constexpr int inputs(int pixels) { return (pixels - 1) * kStride + kColumns; }
};

// Returns choose(shape) for the TileShape that suits the window.
template <typename Choose>
DepthwiseKernel choose_tile_shape(const Sliding& x, const Choose& choose) {
  const bool strides_by_two = x.stride == 2 && x.dilation == 1;
  if (x.size == 3 && x.stride == 1) return choose(TileShape<3, 1>());
  if (x.size == 3 && strides_by_two) return choose(TileShape<3, 2>());
  if (x.size == 5 && x.stride == 1) return choose(TileShape<5, 1>());
  if (x.size == 5 && strides_by_two) return choose(TileShape<5, 2>());
  return choose(TileShape<1, 1>());
}

// The lines under one output row, from the region's first channel.
template <typename T>
struct Lines {
  const T* first;  // where column 0 of the first line would be
  ptrdiff_t step;  // elements from one line to the next
  int count;
  ptrdiff_t pitch;  // elements from one column to the next
  Span columns;     // those that exist; the others add nothing
  const T* blocks;  // of packed weights
  ptrdiff_t block_size;
  ptrdiff_t first_weights;  // bytes from the start of a block to those of the first line
};

// Bit i says whether column `first + i * step` exists, for i below `count`.
HWY_INLINE uint32_t existing(Span columns, int first, int step, int count) {
  const auto before = [&](int column) {
    const int distance = column - first;
    if (distance <= 0) return 0;
    if (distance > int64_t{count - 1} * step) return count;
    return step == 1 ? distance : (distance + step - 1) / step;
  };
  return (uint32_t{1} << before(columns.end)) - (uint32_t{1} << before(columns.begin));
}

template <typename Shape, bool kAllExist, typename Product, typename Vector, typename T>
HWY_INLINE void add_line(Vector (&sums)[kDepthwiseTile][1], const T* input, ptrdiff_t step, const std::byte* packed,
                         [[maybe_unused]] uint32_t exist) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(packed);
  Vector weights[Shape::kColumns];
  FL_UNROLL for (int k = 0; k < Shape::kColumns; ++k) weights[k] =
      hn::BitCast(hn::DFromV<Vector>(), hn::LoadU(kU8, bytes + k * kVectorBytes));
  constexpr int kInputs = Shape::inputs(kDepthwiseTile);
  FL_UNROLL for (int i = 0; i < kInputs; ++i) {
    if (kAllExist || HWY_LIKELY((exist >> i & 1) != 0)) {
      const Vector value = Product::load(input);
      FL_UNROLL for (int pixel = 0; pixel < kDepthwiseTile; ++pixel) {
        const int k = i - pixel * Shape::kStride;
        if (k >= 0 && k < Shape::kColumns) sums[pixel][0] = Product::add(sums[pixel][0], value, weights[k]);
      }
    }
    // Hidden from the compiler, which would otherwise keep every offset on the stack.
    input += step;
    asm("" : "+r"(input));
  }
}

// `Product` loads and multiplies elements, knows how many parts a block has, and finishes a tile.
template <typename Shape, typename Product, typename T>
HWY_INLINE void filter_row(const Product& product, const Sliding x, const Lines<T> lines, Span columns, Span channels,
                           const Destination& row) {
  using Vector = hn::Vec<hn::ScalableTag<T>>;
  constexpr bool kAnyWindow = Shape::kColumns == 1;
  constexpr uint32_t kAll = (uint32_t{1} << Shape::inputs(kDepthwiseTile)) - 1;
  // Under a dilated window, the pixels that share inputs are that far apart.
  const int spacing = kAnyWindow ? 1 : x.dilation;
  const int input_spacing = kAnyWindow ? x.stride : x.dilation;
  const int window_columns = kAnyWindow ? x.size : Shape::kColumns;
  const ptrdiff_t step = input_spacing * lines.pitch;

  for (int phase = 0; phase < spacing && phase < columns.size(); ++phase) {
    int left = spacing == 1 ? columns.size() : (columns.size() - phase + spacing - 1) / spacing;
    for (ptrdiff_t column = columns.begin + phase; left > 0; left -= kDepthwiseTile) {
      const int pixels = std::min(left, kDepthwiseTile);
      const int first = x.first(column);
      const uint32_t first_exist = existing(lines.columns, first, input_spacing, Shape::inputs(pixels));
      Destination to = row.from_pixel(column);
      to.pitch *= spacing;
      to.residual_pitch *= spacing;
      column += ptrdiff_t{kDepthwiseTile} * spacing;

      const T* block = lines.blocks;
      const T* origin = lines.first + first * lines.pitch;
      for (int channel = channels.begin; channel < channels.end; channel += kLanes) {
        Vector sums[kDepthwiseTile][1];
        FL_UNROLL for (auto& pixel : sums) pixel[0] = hn::Load(hn::DFromV<Vector>(), block);
        const std::byte* weights = reinterpret_cast<const std::byte*>(block) + lines.first_weights;
        for (int part = Product::parts(block); part > 0; --part) {
          for (int k = 0; k < window_columns; k += Shape::kColumns) {
            const uint32_t exist =
                k == 0 ? first_exist : existing(lines.columns, first + k * x.dilation, input_spacing, pixels);
            const T* input = origin + k * x.dilation * lines.pitch;
            const std::byte* taps = weights + k * kVectorBytes;
            if (exist == kAll) {
              HWY_UNROLL(1)
              for (int line = lines.count; line > 0;
                   --line, input += lines.step, taps += window_columns * kVectorBytes) {
                add_line<Shape, true, Product>(sums, input, step, taps, exist);
              }
            } else if (exist != 0) {
              HWY_UNROLL(1)
              for (int line = lines.count; line > 0;
                   --line, input += lines.step, taps += window_columns * kVectorBytes) {
                add_line<Shape, false, Product>(sums, input, step, taps, exist);
              }
            }
          }
          weights += ptrdiff_t{lines.count} * window_columns * kVectorBytes;
        }
        product.finish(sums, pixels, channel, std::min(channels.end - channel, kLanes), to);
        block += lines.block_size;
        origin += kLanes;
      }
    }
  }
}

// The rows of the window that lie within the image, for that output row.
HWY_INLINE Span rows_inside(const Sliding& y, int row) {
  const int top = y.first(row);
  const auto rows_above = [&](int limit) {
    const int distance = std::max(limit - top, 0);
    return std::min(y.dilation == 1 ? distance : (distance + y.dilation - 1) / y.dilation, y.size);
  };
  return {rows_above(0), rows_above(y.inputs)};
}

FL_SIMD_END

#endif
