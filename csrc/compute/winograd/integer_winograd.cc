#include "compute/winograd/integer_winograd.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/shape.h"

#define HWY_TARGET_INCLUDE "compute/winograd/integer_winograd.cc"
#include "compute/simd/foreach_target.h"

#include "compute/epilogue/epilogue-inl.h"
#include "compute/gemm/gemm-inl.h"
#include "compute/simd/dot-inl.h"

// The polynomials are evaluated at 0, 1, -1, 2, -2 and infinity. A word holds the int16s of two adjacent input
// channels. The packed filters have, for each panel of output channels, position and word, the panel's vectors.
FL_SIMD_BEGIN
namespace {

constexpr int kSide = kIntegerTileSize + 2;
constexpr int kPositions = kSide * kSide;
constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;

// A way to add the products of words to sums.
template <typename Dot>
struct WordProducts {
  static constexpr int kSumRegisters = 1;
  I32 sums;

  HWY_INLINE WordProducts() : sums(hn::Zero(kI32)) {}
  HWY_INLINE void add(I32 inputs, I32 weights) { sums = in_register(Dot::pairs(sums, inputs, weights)); }
  HWY_INLINE I32 total() const { return sums; }
};

#if HWY_ARCH_ARM_A64
// NEON multiplies half a vector at a time, so the two products of a word are added up only at the end.
template <>
struct WordProducts<PortableDot> {
  static constexpr int kSumRegisters = 2;
  I32 lower = hn::Zero(kI32), upper = hn::Zero(kI32);

  HWY_INLINE void add(I32 inputs, I32 weights) {
    asm("smlal %0.4s, %2.4h, %3.4h\n smlal2 %1.4s, %2.8h, %3.8h"
        : "+&w"(lower.raw), "+w"(upper.raw)
        : "w"(inputs.raw), "w"(weights.raw));
  }
  HWY_INLINE I32 total() const { return hn::RearrangeToOddPlusEven(lower, upper); }
};
#endif

template <int kFactor, typename Vector>
HWY_INLINE Vector times(Vector value) {
  return kFactor == 2 ? value + value : hn::ShiftLeft<hwy::FloorLog2(kFactor)>(value);
}

// Weights grow at most 7-fold along each axis.
HWY_INLINE std::array<I16, kSide> transform_taps(I16 a, I16 b, I16 c) {
  const I16 outer = a + times<4>(c);
  return {times<4>(a) + times<2>(a), hn::Neg(a + b + c),  b - a - c,
          outer + times<2>(b),       outer - times<2>(b), times<4>(c) + times<2>(c)};
}

// Inputs grow at most 10-fold.
HWY_INLINE std::array<I16, kSide> transform_line(const std::array<I16, kSide>& d) {
  const I16 even = d[4] - d[2];
  const I16 odd = times<2>(d[3] - d[1]);
  const I16 near_even = d[4] - times<4>(d[2]);
  const I16 near_odd = d[3] - times<4>(d[1]);
  return {times<4>(d[0] - d[2]) + even, near_even + near_odd, near_even - near_odd, even + odd, even - odd,
          d[5] - d[3] - times<2>(odd)};
}

// The outputs come out times 3, and shifted left by these.
constexpr std::array<int, kIntegerTileSize> kOutputShifts{3, 2, 1, 1};

HWY_INLINE std::array<I32, kIntegerTileSize> transform_products(const I32* m, ptrdiff_t stride) {
  const I32 near_sum = m[stride] + m[2 * stride];
  const I32 near_difference = m[stride] - m[2 * stride];
  const I32 far_sum = m[3 * stride] + m[4 * stride];
  const I32 far_difference = m[3 * stride] - m[4 * stride];
  return {m[0] + times<4>(near_sum) + far_sum, times<2>(near_difference) + far_difference, near_sum + far_sum,
          near_difference + times<2>(far_difference) + m[5 * stride]};
}

// The scratch, in vectors. Odd strides spread it over the cache's sets.
struct Layout {
  ptrdiff_t words, tiles;

  Layout(const IntegerFilters& filters, ptrdiff_t count)
      : words(divide_up(filters.inputs, 2)), tiles(round_up(count, 2)) {}
  // At each position, the inputs have the tiles side by side for each vector of words.
  ptrdiff_t position_stride() const { return divide_up(words, kLanes) * tiles + 1; }
  ptrdiff_t input_vectors() const { return kPositions * position_stride(); }
  // The products have, for each tile and position, one panel's vectors.
  static constexpr ptrdiff_t tile_stride(int vectors) { return kPositions * vectors + 1; }
};

HWY_INLINE void transform_input(const std::byte* input, ptrdiff_t pixel_bytes, ptrdiff_t row_bytes, I16* to,
                                ptrdiff_t position_stride) {
  const hn::Rebind<DotByte, decltype(kI16)> bytes;
  std::array<I16, kSide> rows[kSide];
  FL_UNROLL for (int y = 0; y < kSide; ++y, input += row_bytes) {
    FL_UNROLL for (int x = 0; x < kSide; ++x) {
      rows[y][x] = hn::PromoteTo(kI16, hn::LoadU(bytes, reinterpret_cast<const DotByte*>(input + x * pixel_bytes)));
    }
    rows[y] = transform_line(rows[y]);
    // What is added to all of a line shows only at the point 1, times -6.
    if constexpr (kDotByteLift != 0) rows[y][1] += hn::Set(kI16, 6 * kDotByteLift);
  }
  FL_UNROLL for (int x = 0; x < kSide; ++x) {
    const auto column = transform_line({rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]});
    FL_UNROLL for (const I16& value : column) * std::exchange(to, to + position_stride) = value;
  }
}

template <typename Products, int kTiles, int kVectors>
HWY_INLINE void multiply_tiles(const Layout& layout, const I16* inputs, const I32* weights, I32* products,
                               NextPanel& next) {
  Products sums[kTiles][kVectors];
  for (ptrdiff_t left = layout.words; left > 0; left -= kLanes, inputs += layout.tiles) {
    const auto* word = reinterpret_cast<const std::byte*>(inputs);
    const std::byte* const end = word + 4 * std::min<ptrdiff_t>(left, kLanes);
    do {
      I32 columns[kVectors];
      FL_UNROLL for (I32& column : columns) column = in_register(*weights++);
      FL_UNROLL for (int t = 0; t < kTiles; ++t) {
        const I32 input = broadcast_words<int32_t, 1>(word + t * kVectorBytes);
        FL_UNROLL for (int v = 0; v < kVectors; ++v) sums[t][v].add(input, columns[v]);
      }
      next.fetch();
    } while ((word += 4) != end);
  }
  FL_UNROLL for (int t = 0; t < kTiles; ++t) {
    FL_UNROLL for (int v = 0; v < kVectors; ++v) products[t * Layout::tile_stride(kVectors) + v] = sums[t][v].total();
  }
}

template <typename Products, int kVectors>
HWY_NOINLINE void multiply_panel(const Layout layout, const I16* inputs, const I32* weights, I32* products) {
  constexpr int kTiles = 12 * kVectors * Products::kSumRegisters <= kRegisters - 4 ? 12 : 6;
  constexpr ptrdiff_t kStride = Layout::tile_stride(kVectors);
  for (int position = 0; position < kPositions; ++position) {
    NextPanel next(weights + layout.words * kVectors, kVectors * kVectorBytes, static_cast<int>(layout.tiles / kTiles));
    ptrdiff_t tile = 0;
    for (; tile + kTiles <= layout.tiles; tile += kTiles) {
      multiply_tiles<Products, kTiles, kVectors>(layout, inputs + tile, weights, products + tile * kStride, next);
    }
    for (; tile < layout.tiles; tile += 2) {
      multiply_tiles<Products, 2, kVectors>(layout, inputs + tile, weights, products + tile * kStride, next);
    }
    inputs += layout.position_stride();
    weights += layout.words * kVectors;
    products += kVectors;
  }
}

template <int kVectors>
HWY_NOINLINE void finish_panel(const IntegerConvolution& convolution, std::span<const IntegerTile> tiles, int channel,
                               const I32* products, const Destination& to) {
  constexpr int32_t kOneNinth = 0x38E38E39;  // modulo 2^32
  const int channels = std::min(convolution.filters.outputs - channel, kVectors * kLanes);
  for (const IntegerTile& tile : tiles) {
    I32 rows[kIntegerTileSize][kSide][kVectors];
    HWY_UNROLL(1)
    for (int x = 0; x < kSide; ++x) {
      FL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const auto column = transform_products(products + x * kSide * kVectors + v, kVectors);
        FL_UNROLL for (int y = 0; y < kIntegerTileSize; ++y) rows[y][x][v] = column[y];
      }
    }
    HWY_UNROLL(1)
    for (int y = 0; y < tile.rows; ++y) {
      I32 sums[kIntegerTileSize][kVectors];
      FL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const auto row = transform_products(&rows[y][0][v], kVectors);
        const I32 term = hn::LoadU(kI32, convolution.channel_terms + channel + v * kLanes);
        FL_UNROLL for (int x = 0; x < kIntegerTileSize; ++x) {
          sums[x][v] =
              hn::ShiftRightSame(row[x] * hn::Set(kI32, kOneNinth), kOutputShifts[y] + kOutputShifts[x]) + term;
        }
      }
      finish_tile(*convolution.epilogue, sums, tile.columns, channel, channels,
                  to.from_pixel(tile.pixel + y * convolution.output_width));
    }
    products += Layout::tile_stride(kVectors);
  }
}

// Calls visit(channel, vectors) for panels that are as even as can be.
template <typename Visit>
HWY_INLINE void for_each_panel(const IntegerFilters& filters, const Visit& visit) {
  for (int channel = 0; channel < filters.outputs;) {
    const int left = divide_up(filters.outputs - channel, kLanes);
    const int vectors = divide_up(left, divide_up(left, kPanelVectors));
    visit(channel, vectors);
    channel += vectors * kLanes;
  }
}

template <int kVectors = kPanelVectors>
HWY_INLINE void run_panel(const IntegerConvolution& convolution, std::span<const IntegerTile> tiles, Span vectors,
                          const I16* inputs, I32* products, const Destination& to) {
  if constexpr (kVectors > 1) {
    if (vectors.size() < kVectors) return run_panel<kVectors - 1>(convolution, tiles, vectors, inputs, products, to);
  }
  const Layout layout(convolution.filters, std::ssize(tiles));
  const I32* weights = reinterpret_cast<const I32*>(convolution.packed) + vectors.begin * kPositions * layout.words;
  if (HWY_ARCH_X86 && cpu().byte_dot) {
    multiply_panel<WordProducts<NativeDot>, kVectors>(layout, inputs, weights, products);
  } else {
    multiply_panel<WordProducts<PortableDot>, kVectors>(layout, inputs, weights, products);
  }
  finish_panel<kVectors>(convolution, tiles, vectors.begin * kLanes, products, to);
}

}  // namespace

size_t scratch_bytes(const IntegerFilters& filters, int tiles) {
  const Layout layout(filters, tiles);
  const int vectors = std::min(divide_up(filters.outputs, kLanes), kPanelVectors);
  return (layout.input_vectors() + layout.tiles * Layout::tile_stride(vectors)) * kVectorBytes;
}

void pack_filters(const IntegerFilters& filters, FunctionRef<void(int, int16_t*)> read, std::byte* packed) {
  const ptrdiff_t words = Layout(filters, 0).words;
  const ptrdiff_t plane = words * 2 * kLanes;
  std::vector<int16_t> own(size_t{9} * filters.inputs), planes(9 * plane);
  for_each_panel(filters, [&](int first, int vectors) HWY_ATTR {
    for (int v = 0; v < vectors; ++v) {
      for (int lane = 0; lane < std::min(kLanes, filters.outputs - first - v * kLanes); ++lane) {
        read(first + v * kLanes + lane, own.data());
        for (ptrdiff_t tap = 0; tap < 9; ++tap) {
          for (ptrdiff_t i = 0; i < filters.inputs; ++i) {
            planes[tap * plane + (i / 2 * kLanes + lane) * 2 + i % 2] = own[tap * filters.inputs + i];
          }
        }
      }
      for (ptrdiff_t word = 0; word < words; ++word) {
        const auto tap = [&](int index)
                             HWY_ATTR { return hn::LoadU(kI16, &planes[index * plane + word * 2 * kLanes]); };
        std::array<I16, kSide> rows[3];
        for (int y = 0; y < 3; ++y) rows[y] = transform_taps(tap(3 * y), tap(3 * y + 1), tap(3 * y + 2));
        I16* to = reinterpret_cast<I16*>(packed) + first / kLanes * kPositions * words + word * vectors + v;
        for (int x = 0; x < kSide; ++x) {
          const auto column = transform_taps(rows[0][x], rows[1][x], rows[2][x]);
          for (int y = 0; y < kSide; ++y) to[(x * kSide + y) * words * vectors] = column[y];
        }
      }
    }
  });
}

void convolve_tiles(const IntegerConvolution& convolution, std::span<const IntegerTile> tiles, const Destination& to,
                    std::byte* scratch) {
  const Layout layout(convolution.filters, std::ssize(tiles));
  const ptrdiff_t channels = convolution.filters.inputs;
  auto* inputs = reinterpret_cast<I16*>(scratch);
  for (ptrdiff_t tile = 0; tile < std::ssize(tiles); ++tile) {
    for (ptrdiff_t v = 0; v * 2 * kLanes < channels; ++v) {
      transform_input(tiles[tile].input + v * 2 * kLanes, channels, convolution.input_row_bytes,
                      inputs + v * layout.tiles + tile, layout.position_stride());
    }
  }
  I32* products = reinterpret_cast<I32*>(scratch) + layout.input_vectors();
  for_each_panel(convolution.filters, [&](int channel, int vectors) HWY_ATTR {
    run_panel(convolution, tiles, {channel / kLanes, channel / kLanes + vectors}, inputs, products, to);
  });
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

size_t IntegerFilters::packed_bytes() const {
  return size_t{36} * 2 * round_up(inputs, 2) * round_up(outputs, cpu().vector_bytes / 4);
}

size_t IntegerFilters::scratch_bytes(int tiles) const { return FL_DISPATCH(scratch_bytes)(*this, tiles); }

void IntegerFilters::pack(FunctionRef<void(int, int16_t*)> read, std::byte* packed) const {
  FL_DISPATCH(pack_filters)(*this, read, packed);
}

void convolve_tiles(const IntegerConvolution& convolution, std::span<const IntegerTile> tiles, const Destination& to,
                    std::byte* scratch) {
  FL_DISPATCH(convolve_tiles)(convolution, tiles, to, scratch);
}

}  // namespace fastlite::compute
#endif
