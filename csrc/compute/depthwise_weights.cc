#include "compute/depthwise_weights.h"

#include <algorithm>
#include <cstring>

#include "base/shape.h"
#include "compute/cpu.h"

namespace fastlite::compute {
namespace {

// Zeros the packed weights, and calls pack(channel, block, lane) for each channel.
template <typename T, typename Pack>
void pack_channels(const Depthwise& depthwise, std::byte* packed, const Pack& pack) {
  const int lanes = cpu().vector_bytes / 4;
  std::memset(packed, 0, packed_depthwise_bytes(depthwise));
  for (int channel = 0; channel < depthwise.channels; ++channel) {
    const int lane = channel % lanes;
    pack(channel, reinterpret_cast<T*>(packed) + (channel - lane) * block_vectors(depthwise), lane, lanes);
  }
}

size_t count_taps(const Depthwise& depthwise) { return static_cast<size_t>(depthwise.y.size) * depthwise.x.size; }

}  // namespace

size_t packed_depthwise_bytes(const Depthwise& depthwise) {
  return round_up<size_t>(depthwise.channels, cpu().vector_bytes / 4) * 4 * block_vectors(depthwise);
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
  const QuadLayout quads(depthwise.y.size);
  const size_t columns = depthwise.x.size;
  pack_channels<uint32_t>(depthwise, packed, [&](int channel, uint32_t* block, int lane, int lanes) {
    uint32_t& parts = block[lanes];
    uint32_t start = bias != nullptr ? bias[channel] : 0;
    for (int row = 0; row < depthwise.y.size; ++row) {
      for (size_t column = 0; column < columns; ++column) {
        int rest = weight(row * columns + column, channel);
        start -= rest * zero_point;
        for (uint32_t part = 0; rest != 0; ++part) {
          const int piece = std::clamp(rest, -128, 127);
          const size_t tap = (part * quads.count + quads.quad_of(row)) * columns + column;
          block[(kByteBlockHeader + tap) * lanes + lane] |= (piece & 0xFFU) << (8 * quads.byte_of(row));
          parts = std::max(parts, part + 1);
          rest -= piece;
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
