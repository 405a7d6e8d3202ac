// Included once for each target.
#if defined(FASTLITE_DEPTHWISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_DEPTHWISE_INL_H
#undef FASTLITE_DEPTHWISE_INL_H
#else
#define FASTLITE_DEPTHWISE_INL_H
#endif

#include <algorithm>

#include "compute/depthwise/depthwise.h"
#include "compute/epilogue/epilogue-inl.h"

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
  if (x.size == 7 && x.stride == 1) return choose(TileShape<7, 1>());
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
  // Otherwise every bit is tested ahead of the loops, and kept on the stack.
  if constexpr (!kAllExist) asm volatile("" : "+r"(exist));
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

// Tiles that follow each other along a row, and whose inputs exist alike.
struct TileRun {
  int column;  // of the first tile's first pixel
  int tiles;
  int pixels;  // in each
  uint32_t exist;
};

// Where a tile's pixels lie. Under a dilated window, those that share inputs are that far apart.
template <typename Shape>
struct TileSpacing {
  static constexpr bool kAnyWindow = Shape::kColumns == 1;
  int outputs, inputs;
  HWY_INLINE explicit TileSpacing(const Sliding& x)
      : outputs(kAnyWindow ? 1 : x.dilation), inputs(kAnyWindow ? x.stride : x.dilation) {}
};

// `Product` loads and multiplies elements, knows how many parts a block has, and finishes a tile. Whole tiles have all
// their pixels and inputs, and at least one line.
template <typename Shape, bool kWhole, typename Product, typename T>
HWY_NOINLINE void filter_tiles(const Product& shared_product, const Sliding& x, const Lines<T>& shared_lines,
                               const TileRun& run, Span channels, const Destination& row) {
  using Vector = hn::Vec<hn::ScalableTag<T>>;
  // Copies, which the stores cannot change.
  const Product product = shared_product;
  const Lines<T> lines = shared_lines;
  const TileSpacing<Shape> spacing(x);
  const int pixels = kWhole ? kDepthwiseTile : run.pixels;
  const int window_columns = spacing.kAnyWindow ? x.size : Shape::kColumns;
  const int dilation = x.dilation;
  const ptrdiff_t step = spacing.inputs * lines.pitch;
  const uint32_t first_exist = run.exist;
  const int first = x.first(run.column);

  Destination to = row.from_pixel(run.column);
  to.pitch *= spacing.outputs;
  to.residual_pitch *= spacing.outputs;
  const T* origin = lines.first + first * lines.pitch - channels.begin;
  for (int tile = run.tiles; tile > 0; --tile) {
    const T* block = lines.blocks;
    for (ptrdiff_t channel = channels.begin; channel < channels.end; channel += kLanes, block += lines.block_size) {
      Vector sums[kDepthwiseTile][1];
      FL_UNROLL for (auto& pixel : sums) pixel[0] = load_afresh(hn::DFromV<Vector>(), block);
      const std::byte* weights = reinterpret_cast<const std::byte*>(block) + lines.first_weights;
      const ptrdiff_t line_weights = window_columns * kVectorBytes;
      int parts = Product::parts(block);
      do {
        for (int k = 0; k < window_columns; k += Shape::kColumns) {
          const uint32_t exist =
              kWhole || k == 0 ? first_exist : existing(lines.columns, first + k * dilation, spacing.inputs, pixels);
          const T* input = origin + channel + k * dilation * lines.pitch;
          const std::byte* taps = weights + k * kVectorBytes;
          HWY_ASSUME(!kWhole || lines.count > 0);
          for (int line = lines.count; line > 0; --line, input += lines.step, taps += line_weights) {
            add_line<Shape, kWhole, Product>(sums, input, step, taps, exist);
          }
        }
        weights += lines.count * line_weights;
      } while (HWY_UNLIKELY(--parts > 0));
      product.finish(sums, pixels, channel, std::min<int>(channels.end - channel, kLanes), to);
    }
    origin += kDepthwiseTile * Shape::kStride * step;
    to.output += kDepthwiseTile * to.pitch;
    to.residual += kDepthwiseTile * to.residual_pitch;
  }
}

template <typename Shape, typename Product, typename T>
HWY_INLINE void filter_row(const Product& product, const Sliding& x, const Lines<T>& lines, Span columns, Span channels,
                           const Destination& row) {
  const TileSpacing<Shape> spacing(x);
  const int64_t tile_step = int64_t{kDepthwiseTile} * spacing.outputs * x.stride;
  const int64_t tile_reach = tile_step - int64_t{spacing.outputs} * x.stride + x.extent();
  for (int phase = 0; phase < spacing.outputs && phase < columns.size(); ++phase) {
    int left = spacing.outputs == 1 ? columns.size() : (columns.size() - phase + spacing.outputs - 1) / spacing.outputs;
    for (int64_t column = columns.begin + phase; left > 0;) {
      TileRun run{static_cast<int>(column), 0, std::min(left, kDepthwiseTile), 0};
      const int first = x.first(run.column);
      if (first >= lines.columns.begin && lines.count > 0) {
        while ((run.tiles + 1) * kDepthwiseTile <= left &&
               first + run.tiles * tile_step + tile_reach <= lines.columns.end) {
          ++run.tiles;
        }
      }
      if (run.tiles > 0) {
        filter_tiles<Shape, true>(product, x, lines, run, channels, row);
      } else {
        run.tiles = 1;
        run.exist = existing(lines.columns, first, spacing.inputs, Shape::inputs(run.pixels));
        filter_tiles<Shape, false>(product, x, lines, run, channels, row);
      }
      left -= run.tiles * kDepthwiseTile;
      column += int64_t{run.tiles} * kDepthwiseTile * spacing.outputs;
    }
  }
}

// Interleaves four rows, each 16 bytes on their own: quads[v] has the v-th four of each 16 elements.
HWY_INLINE void zip_quads(const U8 (&rows)[4], I32 (&quads)[4]) {
  const U16 tops[2]{hn::ZipLower(kU16, rows[0], rows[1]), hn::ZipUpper(kU16, rows[0], rows[1])};
  const U16 bottoms[2]{hn::ZipLower(kU16, rows[2], rows[3]), hn::ZipUpper(kU16, rows[2], rows[3])};
  FL_UNROLL for (int half = 0; half < 2; ++half) {
    quads[2 * half] = hn::BitCast(kI32, hn::ZipLower(kU32, tops[half], bottoms[half]));
    quads[2 * half + 1] = hn::BitCast(kI32, hn::ZipUpper(kU32, tops[half], bottoms[half]));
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
