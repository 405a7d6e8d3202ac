#include <algorithm>

#include "compute/depthwise.h"

#define HWY_TARGET_INCLUDE "compute/depthwise_sweep.cc"
#include "compute/foreach_target.h"

#include "compute/depthwise-inl.h"
#include "compute/dot-inl.h"

// A 3x3 window on bytes, without lines of quads: 32 registers hold the window of a whole vector of bytes as it sweeps
// along a row. x86 interleaves and packs each 16 bytes on their own, and the two undo each other, so only the weights
// need reordering. Where the channels fill half of a vector or a quarter, it holds as many output rows.
FL_SIMD_BEGIN
#if HWY_TARGET == HWY_AVX3
namespace {

constexpr int kMostParts = 3;
// Rows that meet all channels before the next ones do.
constexpr int kBandRows = 16;

// Four vectors of 32-bit lanes, in the order that interleaving leaves a vector of bytes in.
using Spread = I32[4];

// `natural(i)` gives the lanes of the i-th vector of channels.
template <int kRows, typename Natural>
HWY_INLINE void spread_channels(const Natural& natural, Spread& spread) {
  __m512i blocks[4];
  FL_UNROLL for (int i = 0; i < 4; ++i) blocks[i] = natural(i % (4 / kRows)).raw;
  const __m512i lows[2]{_mm512_shuffle_i32x4(blocks[0], blocks[1], 0x44),
                        _mm512_shuffle_i32x4(blocks[2], blocks[3], 0x44)};
  const __m512i highs[2]{_mm512_shuffle_i32x4(blocks[0], blocks[1], 0xEE),
                         _mm512_shuffle_i32x4(blocks[2], blocks[3], 0xEE)};
  spread[0].raw = _mm512_shuffle_i32x4(lows[0], lows[1], 0x88);
  spread[1].raw = _mm512_shuffle_i32x4(lows[0], lows[1], 0xDD);
  spread[2].raw = _mm512_shuffle_i32x4(highs[0], highs[1], 0x88);
  spread[3].raw = _mm512_shuffle_i32x4(highs[0], highs[1], 0xDD);
}

// The constants of the channels in one vector of bytes.
template <int kRows>
struct Group {
  Spread starts, scales;
  Spread weights[kMostParts][3];
  int parts = 1;

  HWY_INLINE Group(const Depthwise& depthwise, const DepthwiseOperands& operands, Span channels) {
    const ptrdiff_t block_size = block_vectors(depthwise);
    const int32_t* blocks[4];
    FL_UNROLL for (int i = 0; i < 4; ++i) {
      const int channel = channels.begin + i * kLanes;
      blocks[i] = reinterpret_cast<const int32_t*>(operands.weights) +
                  (channel < channels.end ? channel : channels.begin) * block_size;
      parts = std::max(parts, blocks[i][kLanes]);
    }
    const auto spread_vector = [&](int vector, Spread& spread) HWY_ATTR {
      spread_channels<kRows>([&](int i) HWY_ATTR { return hn::Load(kI32, blocks[i] + vector * kLanes); }, spread);
    };
    spread_vector(0, starts);
    for (int part = 0; part < parts; ++part) {
      FL_UNROLL for (int k = 0; k < 3; ++k) spread_vector(kByteBlockHeader + part * 3 + k, weights[part][k]);
    }
    const float* first_scale = operands.epilogue->scales + channels.begin;
    spread_channels<kRows>([&](int i) HWY_ATTR { return hn::BitCast(kI32, hn::LoadU(kF32, first_scale + i * kLanes)); },
                           scales);
  }
};

template <int kRows>
HWY_INLINE U8 load_rows(const uint8_t* const (&rows)[kRows], ptrdiff_t offset) {
  if constexpr (kRows == 1) {
    return hn::LoadU(kU8, rows[0] + offset);
  } else if constexpr (kRows == 2) {
    const hn::Full256<uint8_t> half;
    return hn::Combine(kU8, hn::LoadU(half, rows[1] + offset), hn::LoadU(half, rows[0] + offset));
  } else {
    const auto quarter = [&](int row) HWY_ATTR { return hn::LoadU(hn::Full128<uint8_t>(), rows[row] + offset).raw; };
    const __m512i two = _mm512_inserti32x4(_mm512_castsi128_si512(quarter(0)), quarter(1), 1);
    return U8{_mm512_inserti32x4(_mm512_inserti32x4(two, quarter(2), 2), quarter(3), 3)};
  }
}

// Sweeps along kRows output rows at once.
template <int kStride, int kRows, bool kPlain>
class Sweep {
 public:
  HWY_INLINE Sweep(const Depthwise& depthwise, const DepthwiseOperands& operands, Span channels)
      : group_(depthwise, operands, channels),
        pack_(operands.epilogue->integers),
        flip_(hn::Set(kU8, depthwise.flip)),
        padding_(hn::BitCast(kI32, hn::Set(kU8, operands.padding ^ depthwise.flip))),
        table_(operands.epilogue->integers.table),
        stored_(~uint64_t{0} >> (kVectorBytes - channels.size())) {}

  // `from` has each window's three input rows. Offsets are in bytes, and those outside [0, width) are padding.
  HWY_INLINE void run(const uint8_t* const (&from)[3][kRows], ptrdiff_t offset, ptrdiff_t step, size_t width,
                      uint8_t* const (&to)[kRows], ptrdiff_t to_offset, ptrdiff_t to_step, int pixels) const {
    Spread window[3];
    const auto advance = [&]() HWY_ATTR __attribute__((always_inline)) {
      FL_UNROLL for (int v = 0; v < 4; ++v) {
        window[0][v] = window[1][v];
        window[1][v] = window[2][v];
      }
      if (HWY_LIKELY(static_cast<size_t>(offset) < width)) {
        interleave(from, offset, window[2]);
      } else {
        FL_UNROLL for (I32& quads : window[2]) quads = padding_;
      }
      offset += step;
    };
    FL_UNROLL for (Spread& column : window) { FL_UNROLL for (I32& quads : column) quads = padding_; }
    FL_UNROLL for (int i = kStride; i < 3; ++i) advance();
    for (; pixels > 0; --pixels, to_offset += to_step) {
      FL_UNROLL for (int i = 0; i < kStride; ++i) advance();
      const U8 bytes = filter(window);
      FL_UNROLL for (int row = 0; row < kRows; ++row) {
        constexpr int kShare = kVectorBytes / kRows;
        _mm512_mask_storeu_epi8(to[row] + to_offset - row * kShare, stored_ << (row * kShare), bytes.raw);
      }
    }
  }

 private:
  HWY_INLINE void interleave(const uint8_t* const (&from)[3][kRows], ptrdiff_t offset, Spread& quads) const {
    U8 rows[4];
    FL_UNROLL for (int r = 0; r < 3; ++r) rows[r] =
        kPlain ? load_rows(from[r], offset) : load_rows(from[r], offset) ^ flip_;
    rows[3] = rows[2];
    zip_quads(rows, quads);
  }

  HWY_INLINE U8 filter(const Spread (&window)[3]) const {
    Spread sums;
    const auto add_part = [&](const Spread(&weights)[3]) HWY_ATTR __attribute__((always_inline)) {
      FL_UNROLL for (int k = 0; k < 3; ++k) {
        FL_UNROLL for (int v = 0; v < 4; ++v) sums[v] = NativeDot::quads(sums[v], window[k][v], weights[k][v]);
      }
    };
    FL_UNROLL for (int v = 0; v < 4; ++v) sums[v] = group_.starts[v];
    add_part(group_.weights[0]);
    for (int part = 1; HWY_UNLIKELY(part < group_.parts); ++part) add_part(group_.weights[part]);
    FL_UNROLL for (int v = 0; v < 4; ++v) {
      sums[v] = nearest_integer(hn::ConvertTo(kF32, sums[v]) * hn::BitCast(kF32, group_.scales[v]));
    }
    const U8 bytes = pack_.in_blocks(sums);
    return table_ != nullptr ? look_up(table_, bytes, true) : bytes;
  }

  Group<kRows> group_;
  BytePacker pack_;
  U8 flip_;
  I32 padding_;
  const uint8_t* table_;
  uint64_t stored_;
};

template <int kStride, int kRows, bool kPlain>
HWY_NOINLINE void sweep_group(const Depthwise& depthwise, const DepthwiseOperands& operands,
                              const DepthwiseRegion& region) {
  const Sliding y = depthwise.y;
  const Sliding x = depthwise.x;
  const auto [rows, columns, channels] = region;
  const ptrdiff_t pitch = depthwise.pitch;
  const ptrdiff_t output_pitch = operands.to.pitch;
  const auto* input = reinterpret_cast<const uint8_t*>(operands.input) + channels.begin;
  const auto* padding_row = reinterpret_cast<const uint8_t*>(operands.scratch);
  auto* output = reinterpret_cast<uint8_t*>(operands.to.output) + channels.begin;
  const Sweep<kStride, kRows, kPlain> sweep(depthwise, operands, channels);

  for (int first_row = rows.begin; first_row < rows.end; first_row += kRows) {
    const uint8_t* from[3][kRows];
    uint8_t* to[kRows];
    FL_UNROLL for (int i = 0; i < kRows; ++i) {
      const ptrdiff_t row = std::min(first_row + i, rows.end - 1);
      to[i] = output + row * x.outputs * output_pitch;
      FL_UNROLL for (int k = 0; k < 3; ++k) {
        const ptrdiff_t source = y.first(row) + k * y.dilation;
        from[k][i] = source >= 0 && source < y.inputs ? input + source * x.inputs * pitch : padding_row;
      }
    }
    for (int column = columns.begin; column < std::min(columns.begin + x.dilation, columns.end); ++column) {
      const int left = columns.end - column;
      sweep.run(from, x.first(column) * pitch, x.dilation * pitch, x.inputs * pitch, to, column * output_pitch,
                x.dilation * output_pitch, x.dilation == 1 ? left : (left + x.dilation - 1) / x.dilation);
    }
  }
}

template <int kStride, bool kPlain>
void sweep(const Depthwise& depthwise, const DepthwiseOperands& operands, const DepthwiseRegion& region) {
  if (const Span reach = depthwise.y.reach(region.rows); reach.begin < 0 || reach.end > depthwise.y.inputs) {
    auto* padding_row = reinterpret_cast<uint8_t*>(operands.scratch);
    const ptrdiff_t step = std::max<ptrdiff_t>(depthwise.pitch, kVectorBytes);
    const ptrdiff_t end = depthwise.x.inputs * depthwise.pitch + (step > depthwise.pitch ? kVectorBytes : 0);
    for (ptrdiff_t i = 0; i < end; i += step) hn::StoreU(hn::Set(kU8, operands.padding), kU8, padding_row + i);
  }
  for (int row = region.rows.begin; row < region.rows.end; row += kBandRows) {
    const Span rows{row, std::min(row + kBandRows, region.rows.end)};
    for (int channel = region.channels.begin; channel < region.channels.end; channel += kVectorBytes) {
      const Span channels{channel, std::min(channel + kVectorBytes, region.channels.end)};
      const auto kernel = channels.size() > kVectorBytes / 2 || rows.size() == 1   ? sweep_group<kStride, 1, kPlain>
                          : channels.size() > kVectorBytes / 4 || rows.size() == 2 ? sweep_group<kStride, 2, kPlain>
                                                                                   : sweep_group<kStride, 4, kPlain>;
      kernel(depthwise, operands, {rows, region.columns, channels});
    }
  }
}

}  // namespace

DepthwiseKernel sweep_kernel(const Depthwise& depthwise, const Epilogue& epilogue) {
  const Sliding& x = depthwise.x;
  if (!cpu().byte_dot || depthwise.y.size != 3 || x.size != 3 || !packs_bytes_in_registers(epilogue)) return nullptr;
  if (x.stride == 1) return depthwise.flip == 0 ? sweep<1, true> : sweep<1, false>;
  if (x.stride == 2 && x.dilation == 1) return depthwise.flip == 0 ? sweep<2, true> : sweep<2, false>;
  return nullptr;
}

#else

DepthwiseKernel sweep_kernel(const Depthwise& /*depthwise*/, const Epilogue& /*epilogue*/) { return nullptr; }

#endif
FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

DepthwiseKernel sweep_depthwise_kernel(const Depthwise& depthwise, const Epilogue& epilogue) {
  return FL_DISPATCH(sweep_kernel)(depthwise, epilogue);
}

}  // namespace fastlite::compute
#endif
