#include "compute/conversion/convert.h"

namespace fastlite::compute {
namespace {

template <int kBits, typename Byte>
void unpack(const uint8_t* packed, int8_t* values, size_t count) {
  constexpr size_t kPerByte = 8 / kBits;
  const auto field = [](uint8_t byte, size_t index) {
    return static_cast<int8_t>(static_cast<Byte>(byte << (8 - kBits * (index + 1))) >> (8 - kBits));
  };
  for (size_t i = 0; i < count / kPerByte; ++i) {
    const uint8_t byte = packed[i];
    for (size_t j = 0; j < kPerByte; ++j) values[i * kPerByte + j] = field(byte, j);
  }
  for (size_t i = count - count % kPerByte; i < count; ++i) values[i] = field(packed[i / kPerByte], i % kPerByte);
}

template <int kBits>
void pack(const int8_t* values, uint8_t* packed, size_t count) {
  constexpr size_t kPerByte = 8 / kBits;
  const auto byte = [](const int8_t* fields, size_t length) {
    unsigned bits = 0;
    for (size_t j = 0; j < length; ++j) bits |= (fields[j] & ((1U << kBits) - 1)) << (j * kBits);
    return static_cast<uint8_t>(bits);
  };
  const size_t whole = count / kPerByte;
  for (size_t i = 0; i < whole; ++i) packed[i] = byte(values + i * kPerByte, kPerByte);
  if (count % kPerByte != 0) packed[whole] = byte(values + whole * kPerByte, count % kPerByte);
}

}  // namespace

void unpack_bits(DType type, const uint8_t* packed, int8_t* values, size_t count) {
  if (type == DType::kInt2) return unpack<2, int8_t>(packed, values, count);
  (type == DType::kInt4 ? unpack<4, int8_t> : unpack<4, uint8_t>)(packed, values, count);
}

void pack_bits(DType type, const int8_t* values, uint8_t* packed, size_t count) {
  (type == DType::kInt2 ? pack<2> : pack<4>)(values, packed, count);
}

}  // namespace fastlite::compute
