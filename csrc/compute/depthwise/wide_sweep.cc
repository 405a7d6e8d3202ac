#include <algorithm>

#include "compute/depthwise/depthwise.h"

#define HWY_TARGET_INCLUDE "compute/depthwise/wide_sweep.cc"
#include "compute/simd/foreach_target.h"

#include "compute/depthwise/depthwise-inl.h"
#include "compute/depthwise/sweep-inl.h"
#include "compute/gemm/block_packer-inl.h"
#include "compute/simd/dot-inl.h"

// A 3x3 window on bytes, without lines of quads: 32 registers hold the window of a whole vector of bytes as it sweeps
// along a row. x86 interleaves and packs each 16 bytes on their own, and the two undo each other, so only the weights
// need reordering. Where the channels fill half of a vector or a quarter, it holds as many output rows. Or the
// vector takes any 64 consecutive bytes of a row, and sweeps down the image.
FL_SIMD_BEGIN
#if HWY_TARGET == HWY_AVX3
namespace {

constexpr int kMostParts = 3;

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

  HWY_INLINE Group(const Depthwise& depthwise, const DepthwiseOperands& operands, Span channels,
                   const float* all_scales) {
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
    const float* first_scale = all_scales + channels.begin;
    spread_channels<kRows>([&](int i) HWY_ATTR { return hn::BitCast(kI32, hn::LoadU(kF32, first_scale + i * kLanes)); },
                           scales);
  }
};

HWY_INLINE uint64_t first_bytes(ptrdiff_t count) {
  return count >= kVectorBytes ? ~uint64_t{0} : (uint64_t{1} << std::max<ptrdiff_t>(count, 0)) - 1;
}

// The three input rows and the output row, for each of kRows output rows.
template <int kRows>
struct RowTracks {
  static constexpr int kShare = kVectorBytes / kRows;
  const std::byte* from[3][kRows];
  std::byte* to[kRows];
  uint64_t stored;

  HWY_INLINE U8 load(int track, ptrdiff_t offset) const {
    const auto share = [&](int row) HWY_ATTR {
      return hn::LoadU(hn::FixedTag<uint8_t, kShare>(), reinterpret_cast<const uint8_t*>(from[track][row] + offset));
    };
    if constexpr (kRows == 1) {
      return share(0);
    } else if constexpr (kRows == 2) {
      return hn::Combine(kU8, share(1), share(0));
    } else {
      const __m512i two = _mm512_inserti32x4(_mm512_castsi128_si512(share(0).raw), share(1).raw, 1);
      return U8{_mm512_inserti32x4(_mm512_inserti32x4(two, share(2).raw, 2), share(3).raw, 3)};
    }
  }

  HWY_INLINE void store(U8 bytes, ptrdiff_t offset) const {
    FL_UNROLL for (int row = 0; row < kRows; ++row) {
      _mm512_mask_storeu_epi8(to[row] + offset - row * kShare, stored << (row * kShare), bytes.raw);
    }
  }
};

// The three input columns and the output column, in row 0. Masks leave out what lies beside the image.
struct ColumnTracks {
  const std::byte* from[3];
  uint64_t inside[3];
  std::byte* to;
  uint64_t stored;
  U8 padding;

  HWY_INLINE U8 load(int track, ptrdiff_t offset) const {
    return U8{_mm512_mask_loadu_epi8(padding.raw, inside[track], from[track] + offset)};
  }
  HWY_INLINE void store(U8 bytes, ptrdiff_t offset) const { _mm512_mask_storeu_epi8(to + offset, stored, bytes.raw); }
};

template <int kStride, int kRows, bool kFlips>
class Sweep {
 public:
  HWY_INLINE Sweep(const Depthwise& depthwise, const DepthwiseOperands& operands, Span channels, const float* scales)
      : group_(depthwise, operands, channels, scales),
        pack_(operands.epilogue->integers),
        padding_(hn::BitCast(kI32, hn::Set(kU8, operands.padding ^ depthwise.flip))) {}

  template <typename Tracks>
  HWY_INLINE void run(const Tracks& tracks, Pass pass) const {
    Spread window[3];
    const auto advance = [&]() HWY_ATTR __attribute__((always_inline)) {
      FL_UNROLL for (int v = 0; v < 4; ++v) {
        window[0][v] = window[1][v];
        window[1][v] = window[2][v];
      }
      if (HWY_LIKELY(pass.is_inside())) {
        interleave(tracks, pass.from, window[2]);
      } else {
        FL_UNROLL for (I32& quads : window[2]) quads = padding_;
      }
      pass.from += pass.step;
    };
    FL_UNROLL for (Spread& column : window) { FL_UNROLL for (I32& quads : column) quads = padding_; }
    FL_UNROLL for (int i = kStride; i < 3; ++i) advance();
    for (; pass.pixels > 0; --pass.pixels, pass.to += pass.to_step) {
      FL_UNROLL for (int i = 0; i < kStride; ++i) advance();
      tracks.store(filter(window), pass.to);
    }
  }

 private:
  template <typename Tracks>
  static HWY_INLINE void interleave(const Tracks& tracks, ptrdiff_t offset, Spread& quads) {
    U8 bytes[4];
    FL_UNROLL for (int track = 0; track < 3; ++track) {
      bytes[track] = tracks.load(track, offset);
      if constexpr (kFlips) bytes[track] ^= hn::Set(kU8, 0x80);
    }
    bytes[3] = bytes[1];
    zip_quads(bytes, quads);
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
    return pack_(sums);
  }

  Group<kRows> group_;
  BlockPacker pack_;
  I32 padding_;
};

template <int kStride, int kRows, bool kFlips>
HWY_NOINLINE void sweep_group(const Depthwise& depthwise, const DepthwiseOperands& operands,
                              const DepthwiseRegion& region) {
  const SweptRows<uint8_t> image(depthwise, operands, region);
  const Sweep<kStride, kRows, kFlips> sweep(depthwise, operands, region.channels, operands.epilogue->scales);
  const Span rows = region.rows;
  for (int first = rows.begin; first < rows.end; first += kRows) {
    RowTracks<kRows> tracks;
    tracks.stored = first_bytes(region.channels.size());
    FL_UNROLL for (int i = 0; i < kRows; ++i) {
      const int row = std::min(first + i, rows.end - 1);
      tracks.to[i] = image.output(row);
      FL_UNROLL for (int k = 0; k < 3; ++k) tracks.from[k][i] = image.input(row, k);
    }
    for (int pass = 0; pass < image.passes(); ++pass) sweep.run(tracks, image.pass(pass));
  }
}

template <bool kFlips>
void sweep_down(const Depthwise& depthwise, const DepthwiseOperands& operands, const DepthwiseRegion& region) {
  const Sliding x = depthwise.x;
  const Sliding y = depthwise.y;
  const ptrdiff_t channels = depthwise.channels;
  const int period = depthwise.period;
  const ptrdiff_t input_row = x.inputs * channels;
  const ptrdiff_t output_row = x.outputs * channels;
  float scales[kLongestPeriod + kLanes];
  for (int first = 0; first < period; first += channels) {
    for (int c = 0; c < channels; c += kLanes)
      hn::StoreU(hn::LoadU(kF32, operands.epilogue->scales + c), kF32, scales + first + c);
  }
  const int bands = std::max(region.rows.size() / (2 * kSweptRows), 1);
  const int band_rows = (region.rows.size() + bands - 1) / bands;
  for (int row = region.rows.begin; row < region.rows.end; row += band_rows) {
    const Pass pass{y.first(row) * input_row, input_row,  static_cast<size_t>(y.inputs * input_row),
                    row * output_row,         output_row, std::min(band_rows, region.rows.end - row)};
    for (int phase = 0; phase < period; phase += kVectorBytes) {
      const Sweep<1, 1, kFlips> sweep(depthwise, operands, {phase, phase + kVectorBytes}, scales);
      for (ptrdiff_t at = phase; at < output_row; at += period) {
        ColumnTracks tracks{
            {}, {}, operands.to.output + at, first_bytes(output_row - at), hn::Set(kU8, operands.padding)};
        FL_UNROLL for (int k = 0; k < 3; ++k) {
          const ptrdiff_t first = at + (ptrdiff_t{k} * x.dilation - x.before) * channels;
          tracks.from[k] = operands.input + first;
          tracks.inside[k] = first_bytes(input_row - first) & ~first_bytes(-first);
        }
        sweep.run(tracks, pass);
      }
    }
  }
}

template <int kStride, bool kFlips>
void sweep(const Depthwise& depthwise, const DepthwiseOperands& operands, const DepthwiseRegion& region) {
  sweep_region<uint8_t>(depthwise, operands, region, [&](const DepthwiseRegion& piece) HWY_ATTR {
    const int rows = std::min(kVectorBytes / piece.channels.size(), piece.rows.size());
    if (rows == 1) return sweep_group<kStride, 1, kFlips>(depthwise, operands, piece);
    if (rows < 4) return sweep_group<kStride, 2, kFlips>(depthwise, operands, piece);
    sweep_group<kStride, 4, kFlips>(depthwise, operands, piece);
  });
}

}  // namespace

DepthwiseKernel wide_sweep_kernel(const Depthwise& depthwise) {
  if (depthwise.period != 0) return depthwise.flip != 0 ? sweep_down<true> : sweep_down<false>;
  if (depthwise.flip != 0) return depthwise.x.stride == 1 ? sweep<1, true> : sweep<2, true>;
  return depthwise.x.stride == 1 ? sweep<1, false> : sweep<2, false>;
}

#else

DepthwiseKernel wide_sweep_kernel(const Depthwise& /*depthwise*/) { return nullptr; }

#endif
FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

DepthwiseKernel wide_sweep_kernel(const Depthwise& depthwise) { return FL_DISPATCH(wide_sweep_kernel)(depthwise); }

}  // namespace fastlite::compute
#endif
