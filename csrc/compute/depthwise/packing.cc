#include "compute/depthwise/packing.h"

#include <algorithm>
#include <cstring>

#include "base/shape.h"
#include "compute/simd/cpu.h"

namespace fastlite::compute {
namespace {

int packed_channels(const Depthwise& depthwise) { return std::max(depthwise.channels, depthwise.period); }

// Zeros the packed weights, and calls pack(channel, block, lane, lanes) for each channel.
template <typename T, typename Pack>
void pack_channels(const Depthwise& depthwise, std::byte* packed, const Pack& pack) {
  const int lanes = cpu().vector_bytes / 4;
  std::memset(packed, 0, packed_depthwise_bytes(depthwise));
  for (int index = 0; index < packed_channels(depthwise); ++index) {
    const int lane = index % lanes;
    const int channel = index < depthwise.channels ? index : index % depthwise.channels;
    pack(channel, reinterpret_cast<T*>(packed) + (index - lane) * block_vectors(depthwise), lane, lanes);
  }
}

size_t count_taps(const Depthwise& depthwise) { return static_cast<size_t>(depthwise.y.size) * depthwise.x.size; }

void pack_row_pairs(const Depthwise& depthwise, IntegerWeight weight, const int32_t* bias, int32_t zero_point,
                    std::byte* packed) {
  const RowPairLayout layout = RowPairLayout::of(depthwise.x);
  const IntegerRange factors = layout.factors();
  const int lanes = cpu().vector_bytes / 4;
  const int factor_size = layout.operand == RowOperand::kWidePairs ? 2 : 1;
  std::memset(packed, 0, packed_depthwise_bytes(depthwise));
  for (int index = 0; index < round_up(depthwise.channels, 2 * lanes); ++index) {
    const int slot = index % (2 * lanes);
    const int channel = std::min(index - slot, depthwise.channels - 2 * lanes) + slot;
    auto* block =
        reinterpret_cast<uint32_t*>(packed) + ptrdiff_t{index - slot} / 2 * layout.block_vectors(depthwise.parts);
    uint32_t& parts = block[(RowPairLayout::kHeader - 1) * lanes];
    block[slot] = bias != nullptr ? bias[channel] : 0;
    for (int tap = 0; tap < layout.size * layout.size; ++tap) {
      int rest = weight(tap, channel);
      block[slot] -= rest * zero_point;
      for (uint32_t part = 0; rest != 0; ++part) {
        const auto piece = static_cast<int16_t>(std::clamp(rest, factors.min, factors.max));
        for (int copy = 0; copy < layout.copies(); ++copy) {
          const int row = tap / layout.size + copy;
          const int vector = layout.block_vectors(static_cast<int>(part)) +
                             layout.first_vector(copy, tap % layout.size) +
                             row / layout.operand_rows() * layout.operand_vectors();
          const int factor = slot * layout.operand_rows() + row % layout.operand_rows();
          std::byte* to = reinterpret_cast<std::byte*>(block + vector * lanes) + factor * factor_size;
          to[0] = static_cast<std::byte>(piece);
          if (factor_size == 2) to[1] = static_cast<std::byte>(piece >> 8);
        }
        rest -= piece;
        parts = std::max(parts, part + 1);
      }
    }
  }
}

}  // namespace

size_t packed_depthwise_bytes(const Depthwise& depthwise) {
  if (depthwise.layout == Depthwise::Layout::kRowPairs) {
    const size_t blocks = divide_up(depthwise.channels, cpu().vector_bytes / 2);
    return blocks * RowPairLayout::of(depthwise.x).block_vectors(depthwise.parts) * cpu().vector_bytes;
  }
  return round_up<size_t>(packed_channels(depthwise), cpu().vector_bytes / 4) * 4 * block_vectors(depthwise);
}

void pack_float_depthwise(const Depthwise& depthwise, const float* weights, const float* bias, std::byte* packed) {
  pack_channels<float>(depthwise, packed, [&](int channel, float* block, int lane, int lanes) {
    if (bias != nullptr) block[lane] = bias[channel];
    for (size_t tap = 0; tap < count_taps(depthwise); ++tap) {
      block[(kFloatBlockHeader + tap) * lanes + lane] = weights[tap * depthwise.channels + channel];
    }
  });
}

void pack_byte_depthwise(const Depthwise& depthwise, IntegerWeight weight, const int32_t* bias, int32_t zero_point,
                         std::byte* packed) {
  if (depthwise.layout == Depthwise::Layout::kRowPairs)
    return pack_row_pairs(depthwise, weight, bias, zero_point, packed);
  const QuadLayout quads(depthwise.y.size);
  const size_t columns = depthwise.x.size;
  pack_channels<uint32_t>(depthwise, packed, [&](int channel, uint32_t* block, int lane, int lanes) {
    uint32_t& parts = block[lanes];
    uint32_t start = bias != nullptr ? bias[channel] : 0;
    for (int row = 0; row < depthwise.y.size; ++row) {
      for (size_t column = 0; column < columns; ++column) {
        int rest = weight(depthwise.period != 0 ? column * columns + row : row * columns + column, channel);
        start -= rest * zero_point;
        for (uint32_t part = 0; rest != 0; ++part) {
          const size_t tap = (part * quads.count + quads.quad_of(row)) * columns + column;
          const auto place = [&](int byte) {
            const int piece = std::clamp(rest, -128, 127);
            block[(kByteBlockHeader + tap) * lanes + lane] |= (piece & 0xFFU) << (8 * byte);
            rest -= piece;
          };
          place(quads.byte_of(row));
          if (depthwise.layout == Depthwise::Layout::kSweptQuads && row == 1) place(3);
          parts = std::max(parts, part + 1);
        }
      }
    }
    block[lane] = start;
  });
}

void pack_int16_depthwise(const Depthwise& depthwise, IntegerWeight weight, const int64_t* bias, std::byte* packed) {
  pack_channels<int32_t>(depthwise, packed, [&](int channel, int32_t* block, int lane, int lanes) {
    if (bias != nullptr) std::memcpy(block + 2 * lane, bias + channel, sizeof(int64_t));
    for (size_t tap = 0; tap < count_taps(depthwise); ++tap) {
      block[(kInt16BlockHeader + tap) * lanes + lane] = weight(tap, channel);
    }
  });
}

}  // namespace fastlite::compute
