#include <algorithm>
#include <limits>
#include <utility>

#include "base/shape.h"
#include "compute/depthwise/depthwise.h"

#define HWY_TARGET_INCLUDE "compute/depthwise/bytes.cc"
#include "compute/simd/foreach_target.h"

#include "compute/depthwise/depthwise-inl.h"
#include "compute/simd/dot-inl.h"

// Input rows are interleaved into lines of quads, padding included, so that one dot instruction takes a whole column of
// a small window.
FL_SIMD_BEGIN
namespace {

// The quads of a vector's worth of elements, in order.
HWY_INLINE void make_quads(const U8 (&rows)[4], I32 (&quads)[4]) {
  U8 spread[4];
  FL_UNROLL for (int r = 0; r < 4; ++r) {
    spread[r] = rows[r];
    if constexpr (kVectorBytes > 16) {
      // x86 interleaves each 16 bytes on their own.
      constexpr int kBlocks = kVectorBytes / 16;
      const I32 lane = hn::Iota(kI32, 0);
      const I32 source = hn::ShiftLeft<kBlocks / 2>(lane & hn::Set(kI32, 3)) + hn::ShiftRight<2>(lane);
      spread[r] = hn::BitCast(kU8, hn::TableLookupLanes(hn::BitCast(kI32, rows[r]), hn::IndicesFromVec(kI32, source)));
    }
  }
  zip_quads(spread, quads);
}

HWY_INLINE void store_quads(const U8 (&rows)[4], int32_t* quads) {
  I32 zipped[4];
  make_quads(rows, zipped);
  FL_UNROLL for (int v = 0; v < 4; ++v) hn::StoreU(zipped[v], kI32, quads + v * kLanes);
}

// Makes the lines of quads for a region.
class Interleaver {
 public:
  HWY_INLINE Interleaver(const Depthwise& depthwise, const DepthwiseOperands& operands, const DepthwiseRegion& region)
      : depthwise_(depthwise),
        rows_(depthwise.y.inputs_of(region.rows)),
        reach_(depthwise.x.reach(region.columns)),
        inside_{std::clamp(0, reach_.begin, reach_.end), std::clamp(depthwise.x.inputs, reach_.begin, reach_.end)},
        dense_(region.channels.size() == depthwise.channels),
        pitch_(dense_ ? depthwise.channels : round_up(region.channels.size(), kVectorBytes)),
        input_(reinterpret_cast<const uint8_t*>(operands.input) + ptrdiff_t{inside_.begin} * depthwise.channels +
               region.channels.begin) {
    hn::Store(hn::Set(kU8, operands.padding), kU8, padding_);
  }

  Span columns() const { return reach_; }
  ptrdiff_t pitch() const { return pitch_; }
  ptrdiff_t line_size() const { return round_up(reach_.size() * pitch_, kLanes) + kVectorBytes; }

  // From the input row `top` down.
  HWY_NOINLINE void fill(int32_t* line, int64_t top) const {
    line = pad(line, inside_.begin - reach_.begin);
    if (depthwise_.flip == 0) {
      interleave<false>(line, top);
    } else {
      interleave<true>(line, top);
    }
    pad(line + inside_.size() * pitch_, reach_.end - inside_.end);
  }

 private:
  HWY_INLINE int32_t* pad(int32_t* quads, int columns) const {
    const I32 zeros = hn::BitCast(kI32, hn::Set(kU8, padding_[0] ^ depthwise_.flip));
    const ptrdiff_t count = columns * pitch_;
    for (ptrdiff_t i = 0; i < count; i += kLanes) hn::StoreU(zeros, kI32, quads + i);
    return quads + count;
  }

  template <bool kFlips>
  HWY_INLINE void interleave(int32_t* quads, int64_t top) const {
    // A row of padding is one vector, read again and again.
    const uint8_t* sources[4];
    ptrdiff_t offset_masks[4];
    FL_UNROLL for (int r = 0; r < 4; ++r) {
      const int64_t row = top + int64_t{r} * depthwise_.y.dilation;
      const bool exists = row >= rows_.begin && row < rows_.end;
      sources[r] = exists ? input_ + row * depthwise_.x.inputs * depthwise_.channels : padding_;
      offset_masks[r] = exists ? -1 : 0;
    }
    const ptrdiff_t input_pitch = depthwise_.channels;
    const ptrdiff_t run = dense_ ? inside_.size() * pitch_ : pitch_;
    const ptrdiff_t end = dense_ ? 1 : inside_.size() * input_pitch;
    for (ptrdiff_t start = 0; start < end; start += input_pitch) {
      for (ptrdiff_t offset = start; offset < start + run; offset += kVectorBytes, quads += kVectorBytes) {
        U8 rows[4];
        FL_UNROLL for (int r = 0; r < 4; ++r) {
          rows[r] = hn::LoadU(kU8, sources[r] + (offset & offset_masks[r]));
          if constexpr (kFlips) rows[r] ^= hn::Set(kU8, 0x80);
        }
        store_quads(rows, quads);
      }
    }
  }

  HWY_ALIGN uint8_t padding_[kVectorBytes];
  const Depthwise& depthwise_;
  Span rows_, reach_, inside_;
  bool dense_;  // the region has whole pixels, so a row is one run of bytes
  ptrdiff_t pitch_;
  const uint8_t* input_;
};

template <typename Dot>
class ByteProduct {
 public:
  HWY_INLINE explicit ByteProduct(const Epilogue& epilogue)
      : pack_(epilogue.integers),
        epilogue_(epilogue),
        scales_(only_packs_bytes(epilogue) ? epilogue.scales : nullptr),
        table_(epilogue.integers.table) {}

  static HWY_INLINE int parts(const int32_t* block) { return block[kLanes]; }
  static HWY_INLINE I32 load(const int32_t* quads) { return hn::LoadU(kI32, quads); }
  static HWY_INLINE I32 add(I32 sum, I32 quads, I32 weights) { return Dot::quads(sum, quads, weights); }

  HWY_INLINE void finish(I32 (&sums)[kDepthwiseTile][1], int pixels, int channel, int channels,
                         const Destination& to) const {
    if (HWY_UNLIKELY(scales_ == nullptr)) return finish_otherwise(sums, pixels, channel, channels, to);
    const F32 scale = hn::LoadU(kF32, scales_ + channel);
    auto* output = reinterpret_cast<uint8_t*>(to.output) + channel;
    // Four pixels fill a vector of bytes.
    FL_UNROLL for (int first = 0; first < kDepthwiseTile; first += 4) {
      if (first >= pixels) break;
      I32 scaled[4];
      FL_UNROLL for (int p = 0; p < 4; ++p) scaled[p] =
          nearest_integer(hn::ConvertTo(kF32, sums[first + p][0]) * scale);
      U8 bytes = pack_(scaled);
      if (HWY_TARGET == HWY_AVX3 && table_ != nullptr) bytes = look_up(table_, bytes, true);
      HWY_ALIGN uint8_t packed[4][kLanes];
      hn::Store(bytes, kU8, packed[0]);
      // Through memory, since extracting lanes takes the units that multiply.
      asm("" : "+m"(packed));
      if (HWY_LIKELY(channels == kLanes && first + 4 <= pixels)) {
        FL_UNROLL for (int p = 0; p < 4; ++p) hwy::CopyBytes<kLanes>(packed[p], output + p * to.pitch);
      } else {
        const int count = std::min(pixels - first, 4);
        HWY_UNROLL(1)
        for (int p = 0; p < count; ++p) {
          hn::StoreN(hn::LoadU(Narrow<uint8_t>(), packed[p]), Narrow<uint8_t>(), output + p * to.pitch, channels);
        }
      }
      output += 4 * to.pitch;
    }
  }

 private:
  HWY_INLINE void finish_otherwise(I32 (&sums)[kDepthwiseTile][1], int pixels, int channel, int channels,
                                   const Destination& to) const {
    const bool rescales = epilogue_.rule == Epilogue::Rule::kHybrid && epilogue_.tiles_in_registers;
    if (!rescales || !(kHasMaskedStores || channels == kLanes)) {
      return finish_through_memory(epilogue_, sums, pixels, channel, channels, to);
    }
    const Rescaler rescale(epilogue_, channel, *to.inputs);
    F32 values[kDepthwiseTile][1];
    FL_UNROLL for (int p = 0; p < kDepthwiseTile; ++p) values[p][0] = rescale(sums[p][0]);
    finish_in_registers(epilogue_, values, channel, channels, to, pixels);
  }

  BytePacker pack_;
  const Epilogue& epilogue_;
  const float* scales_;  // null unless tiles finish in registers
  const uint8_t* table_;
};

template <typename Shape, typename Dot>
void convolve(const Depthwise& depthwise, const DepthwiseOperands& operands, const DepthwiseRegion& region) {
  const Sliding y = depthwise.y;
  const QuadLayout quads(y.size);
  const Interleaver interleaver(depthwise, operands, region);
  const ByteProduct<Dot> product(*operands.epilogue);
  const auto* blocks =
      reinterpret_cast<const int32_t*>(operands.weights) + region.channels.begin * block_vectors(depthwise);
  const int rows_per_line = quads.overlaps() && y.stride == 1 ? 2 : 1;
  const int spacing = y.stride == 1 ? y.dilation : 1;
  const int64_t quad_spacing = int64_t{quads.step} * y.dilation;

  auto* first_line = reinterpret_cast<int32_t*>(operands.scratch);
  ptrdiff_t line_step = interleaver.line_size();
  for (int phase = 0; phase < spacing && phase < region.rows.size(); ++phase) {
    int64_t second_top = std::numeric_limits<int64_t>::min();
    int below = 0;  // rows from the one that the lines were made for
    for (int row = region.rows.begin + phase; row < region.rows.end; row += spacing) {
      if (below == 0) {
        const int top = y.first(row);
        const bool reuses = quads.count == 2 && top == second_top;
        if (reuses) first_line += std::exchange(line_step, -line_step);
        for (int quad = reuses ? 1 : 0; quad < quads.count; ++quad) {
          interleaver.fill(first_line + quad * line_step, top + quad * quad_spacing);
        }
        second_top = top + quad_spacing;
      }
      const Lines<int32_t> lines{.first = first_line - interleaver.columns().begin * interleaver.pitch(),
                                 .step = line_step,
                                 .count = quads.count,
                                 .pitch = interleaver.pitch(),
                                 .columns = interleaver.columns(),
                                 .blocks = blocks,
                                 .block_size = block_vectors(depthwise) * kLanes,
                                 // Every lane ends in a zero, so reading a byte early moves the weights a row down.
                                 .first_weights = kByteBlockHeader * kVectorBytes - below};
      filter_row<Shape>(product, depthwise.x, lines, region.columns, region.channels,
                        operands.to.from_pixel(ptrdiff_t{row} * depthwise.x.outputs));
      if (++below == rows_per_line) below = 0;
    }
  }
}

// For a window that covers its whole input. No quad is used twice, so none is stored.
template <int kVectors, typename Dot>
HWY_INLINE void sum_window(const Depthwise& depthwise, const DepthwiseOperands& operands, int channel, int channels) {
  const QuadLayout layout(depthwise.y.size);
  const ptrdiff_t block_size = block_vectors(depthwise) * kLanes;
  const ptrdiff_t row_bytes = ptrdiff_t{depthwise.x.inputs} * depthwise.channels;
  const int32_t* block = reinterpret_cast<const int32_t*>(operands.weights) + channel * block_vectors(depthwise);
  I32 sums[1][kVectors];
  FL_UNROLL for (int v = 0; v < kVectors; ++v) sums[0][v] = hn::LoadU(kI32, block + v * block_size);
  const U8 flip = hn::Set(kU8, depthwise.flip);
  const ptrdiff_t last_row = (depthwise.y.size - 1) * row_bytes;
  const ptrdiff_t column_weights = depthwise.x.size * kLanes;
  for (ptrdiff_t column = 0; column < depthwise.x.size; ++column) {
    const auto* input = reinterpret_cast<const uint8_t*>(operands.input) + column * depthwise.channels + channel;
    const int32_t* weights = block + kByteBlockHeader * kLanes + column * kLanes;
    ptrdiff_t top = 0;
    for (int quad = 0; quad < layout.count; ++quad, top += layout.step * row_bytes, weights += column_weights) {
      U8 rows[4];
      // Rows past the window have no weight.
      FL_UNROLL for (int r = 0; r < 4; ++r) rows[r] =
          hn::LoadU(kU8, input + std::min(top + r * row_bytes, last_row)) ^ flip;
      I32 quads[4];
      make_quads(rows, quads);
      FL_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[0][v] = Dot::quads(sums[0][v], quads[v], hn::LoadU(kI32, weights + v * block_size));
      }
    }
  }
  finish_tile(*operands.epilogue, sums, 1, channel, channels, operands.to);
}

template <typename Dot>
void convolve_one_window(const Depthwise& depthwise, const DepthwiseOperands& operands, const DepthwiseRegion& region) {
  if (region.rows.size() == 0) return;
  for (int channel = region.channels.begin; channel < region.channels.end;) {
    const int left = region.channels.end - channel;
    const int vectors = left > 3 * kLanes ? 4 : left > kLanes ? 2 : 1;
    const int channels = std::min(left, vectors * kLanes);
    if (vectors == 4) sum_window<4, Dot>(depthwise, operands, channel, channels);
    if (vectors == 2) sum_window<2, Dot>(depthwise, operands, channel, channels);
    if (vectors == 1) sum_window<1, Dot>(depthwise, operands, channel, channels);
    channel += channels;
  }
}

}  // namespace

DepthwiseKernel one_window_kernel() {
  return cpu().byte_dot ? convolve_one_window<NativeDot> : convolve_one_window<PortableDot>;
}

DepthwiseKernel byte_tiles_kernel(const Depthwise& depthwise) {
  return choose_tile_shape(depthwise.x, []<typename Shape>(Shape) -> DepthwiseKernel {
    return cpu().byte_dot ? convolve<Shape, NativeDot> : convolve<Shape, PortableDot>;
  });
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

DepthwiseKernel one_window_kernel() { return FL_DISPATCH(one_window_kernel)(); }
DepthwiseKernel byte_tiles_kernel(const Depthwise& depthwise) { return FL_DISPATCH(byte_tiles_kernel)(depthwise); }

}  // namespace fastlite::compute
#endif
