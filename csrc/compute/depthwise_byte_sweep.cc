#include <algorithm>

#include "compute/depthwise.h"

#define HWY_TARGET_INCLUDE "compute/depthwise_byte_sweep.cc"
#include "compute/foreach_target.h"

#include "compute/depthwise-inl.h"
#include "compute/depthwise_sweep-inl.h"
#include "compute/dot-inl.h"

// A 3x3 window on bytes, without lines of quads: 32 registers hold the window of a whole vector of bytes as it sweeps
// along a row. x86 interleaves and packs each 16 bytes on their own, and the two undo each other, so only the weights
// need reordering. Where the channels fill half of a vector or a quarter, it holds as many output rows.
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
HWY_INLINE U8 load_rows(const std::byte* const (&rows)[kRows], ptrdiff_t offset) {
  const hn::FixedTag<uint8_t, kVectorBytes / kRows> share;
  const auto load = [&](int row)
                        HWY_ATTR { return hn::LoadU(share, reinterpret_cast<const uint8_t*>(rows[row] + offset)); };
  if constexpr (kRows == 1) {
    return load(0);
  } else if constexpr (kRows == 2) {
    return hn::Combine(kU8, load(1), load(0));
  } else {
    const __m512i two = _mm512_inserti32x4(_mm512_castsi128_si512(load(0).raw), load(1).raw, 1);
    return U8{_mm512_inserti32x4(_mm512_inserti32x4(two, load(2).raw, 2), load(3).raw, 3)};
  }
}

// Sweeps along kRows output rows at once.
template <int kStride, int kRows, bool kFlips>
class Sweep {
 public:
  HWY_INLINE Sweep(const Depthwise& depthwise, const DepthwiseOperands& operands, Span channels)
      : group_(depthwise, operands, channels),
        pack_(operands.epilogue->integers),
        padding_(hn::BitCast(kI32, hn::Set(kU8, operands.padding ^ depthwise.flip))),
        table_(operands.epilogue->integers.table),
        stored_(~uint64_t{0} >> (kVectorBytes - channels.size())) {}

  // `from` has each window's three input rows.
  HWY_INLINE void run(const std::byte* const (&from)[3][kRows], std::byte* const (&to)[kRows], Pass pass) const {
    Spread window[3];
    const auto advance = [&]() HWY_ATTR __attribute__((always_inline)) {
      FL_UNROLL for (int v = 0; v < 4; ++v) {
        window[0][v] = window[1][v];
        window[1][v] = window[2][v];
      }
      if (HWY_LIKELY(pass.is_inside())) {
        interleave(from, pass.from, window[2]);
      } else {
        FL_UNROLL for (I32& quads : window[2]) quads = padding_;
      }
      pass.from += pass.step;
    };
    FL_UNROLL for (Spread& column : window) { FL_UNROLL for (I32& quads : column) quads = padding_; }
    FL_UNROLL for (int i = kStride; i < 3; ++i) advance();
    for (; pass.pixels > 0; --pass.pixels, pass.to += pass.to_step) {
      FL_UNROLL for (int i = 0; i < kStride; ++i) advance();
      const U8 bytes = filter(window);
      FL_UNROLL for (int row = 0; row < kRows; ++row) {
        constexpr int kShare = kVectorBytes / kRows;
        _mm512_mask_storeu_epi8(to[row] + pass.to - row * kShare, stored_ << (row * kShare), bytes.raw);
      }
    }
  }

 private:
  HWY_INLINE void interleave(const std::byte* const (&from)[3][kRows], ptrdiff_t offset, Spread& quads) const {
    U8 rows[4];
    FL_UNROLL for (int r = 0; r < 3; ++r) {
      rows[r] = load_rows(from[r], offset);
      if constexpr (kFlips) rows[r] ^= hn::Set(kU8, 0x80);
    }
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
  I32 padding_;
  const uint8_t* table_;
  uint64_t stored_;
};

template <int kStride, int kRows, bool kFlips>
HWY_NOINLINE void sweep_group(const Depthwise& depthwise, const DepthwiseOperands& operands,
                              const DepthwiseRegion& region) {
  const SweptRows<uint8_t> image(depthwise, operands, region);
  const Sweep<kStride, kRows, kFlips> sweep(depthwise, operands, region.channels);
  const Span rows = region.rows;
  for (int first = rows.begin; first < rows.end; first += kRows) {
    const std::byte* from[3][kRows];
    std::byte* to[kRows];
    FL_UNROLL for (int i = 0; i < kRows; ++i) {
      const int row = std::min(first + i, rows.end - 1);
      to[i] = image.output(row);
      FL_UNROLL for (int k = 0; k < 3; ++k) from[k][i] = image.input(row, k);
    }
    for (int pass = 0; pass < image.passes(); ++pass) sweep.run(from, to, image.pass(pass));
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

DepthwiseKernel byte_sweep_kernel(const Depthwise& depthwise, const Epilogue& epilogue) {
  if (!cpu().byte_dot || !packs_bytes_in_registers(epilogue)) return nullptr;
  if (depthwise.flip != 0) return depthwise.x.stride == 1 ? sweep<1, true> : sweep<2, true>;
  return depthwise.x.stride == 1 ? sweep<1, false> : sweep<2, false>;
}

#else

DepthwiseKernel byte_sweep_kernel(const Depthwise& /*depthwise*/, const Epilogue& /*epilogue*/) { return nullptr; }

#endif
FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

DepthwiseKernel byte_sweep_kernel(const Depthwise& depthwise, const Epilogue& epilogue) {
  return FL_DISPATCH(byte_sweep_kernel)(depthwise, epilogue);
}

}  // namespace fastlite::compute
#endif
