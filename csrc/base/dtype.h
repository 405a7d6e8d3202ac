#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace fastlite {

// Numbered as in the file format.
enum class DType : uint8_t {
  kFloat32 = 0,
  kFloat16 = 1,
  kInt32 = 2,
  kUInt8 = 3,
  kInt64 = 4,
  kString = 5,
  kBool = 6,
  kInt16 = 7,
  kComplex64 = 8,
  kInt8 = 9,
  kFloat64 = 10,
  kComplex128 = 11,
  kUInt64 = 12,
  kResource = 13,
  kVariant = 14,
  kUInt32 = 15,
  kUInt16 = 16,
  kInt4 = 17,
  kBFloat16 = 18,
  kInt2 = 19,
  kUInt4 = 20,
  kFloat8E4M3 = 21,
  kFloat8E5M2 = 22,
};
inline constexpr int kDTypeCount = 23;

// Bits in an element; 0 for strings and variants. Types under 8 bits are packed, lowest bits first.
int element_bits(DType type);
// Bytes in an element. Throws for the types that have no whole number of them.
size_t element_size(DType type);
// NumPy's spelling where it has one: "float32".
std::string_view dtype_name(DType type);
void append_text(std::string& out, DType type);

template <typename... Types>
constexpr bool is_one_of(DType type, Types... candidates) {
  return ((type == candidates) || ...);
}
constexpr bool is_8bit(DType type) { return is_one_of(type, DType::kInt8, DType::kUInt8); }

}  // namespace fastlite
