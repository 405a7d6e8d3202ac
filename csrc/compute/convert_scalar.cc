#include <complex>
#include <type_traits>

#include "compute/convert.h"

// The conversions that are left to the compiler.
namespace fastlite::compute {
namespace {

template <typename From, typename To>
void cast_each(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  const auto* from = static_cast<const From*>(inputs[0]);
  auto* to = static_cast<To*>(output);
  for (size_t i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<From, std::complex<float>>) {
      to[i] = from[i].real();
    } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
      to[i] = saturating_cast<To>(from[i]);
    } else {
      to[i] = static_cast<To>(from[i]);
    }
  }
}

template <typename T>
constexpr bool kIsWide = sizeof(T) == 8 || std::is_same_v<T, uint32_t>;

// Calls `visit` with a value of the type, if it is one of these.
template <typename Visit>
Map::Function with_type(DType type, const Visit& visit) {
  using enum DType;
  if (type == kBool) return visit(bool{});
  if (type == kInt8) return visit(int8_t{});
  if (type == kUInt8) return visit(uint8_t{});
  if (type == kInt16) return visit(int16_t{});
  if (type == kUInt16) return visit(uint16_t{});
  if (type == kInt32) return visit(int32_t{});
  if (type == kUInt32) return visit(uint32_t{});
  if (type == kInt64) return visit(int64_t{});
  if (type == kFloat32) return visit(float{});
  return type == kFloat64 ? visit(double{}) : nullptr;
}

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

Map wide_cast(DType from, DType to) {
  if (from == DType::kComplex64 && to == DType::kFloat32) return cast_each<std::complex<float>, float>;
  if (from == DType::kFloat32 && to == DType::kComplex64) return cast_each<float, std::complex<float>>;
  return with_type(from == DType::kBool ? DType::kUInt8 : from, [to]<typename From>(From) {
    return with_type(to, []<typename To>(To) -> Map::Function {
      if constexpr ((kIsWide<From> || kIsWide<To>) && !std::is_same_v<From, To> && !std::is_same_v<From, bool>) {
        return cast_each<From, To>;
      } else {
        return nullptr;
      }
    });
  });
}

void unpack_bits(DType type, const uint8_t* packed, int8_t* values, size_t count) {
  if (type == DType::kInt2) return unpack<2, int8_t>(packed, values, count);
  (type == DType::kInt4 ? unpack<4, int8_t> : unpack<4, uint8_t>)(packed, values, count);
}

void pack_bits(DType type, const int8_t* values, uint8_t* packed, size_t count) {
  (type == DType::kInt2 ? pack<2> : pack<4>)(values, packed, count);
}

}  // namespace fastlite::compute
