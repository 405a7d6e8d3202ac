#include "base/dtype.h"

#include <array>

#include "base/error.h"

namespace fastlite {
namespace {

struct Facts {
  std::string_view name;
  int bits;
};

constexpr std::array<Facts, kDTypeCount> kFacts{{
    {"float32", 32}, {"float16", 16},      {"int32", 32},      {"uint8", 8},      {"int64", 64},
    {"string", 0},   {"bool", 8},          {"int16", 16},      {"complex64", 64}, {"int8", 8},
    {"float64", 64}, {"complex128", 128},  {"uint64", 64},     {"resource", 32},  {"variant", 0},
    {"uint32", 32},  {"uint16", 16},       {"int4", 4},        {"bfloat16", 16},  {"int2", 2},
    {"uint4", 4},    {"float8_e4m3fn", 8}, {"float8_e5m2", 8},
}};

}  // namespace

int element_bits(DType type) { return kFacts[static_cast<size_t>(type)].bits; }

size_t element_size(DType type) {
  const int bits = element_bits(type);
  FL_CHECK(bits >= 8, "type ", type, " is not supported");
  return static_cast<size_t>(bits) / 8;
}

std::string_view dtype_name(DType type) { return kFacts[static_cast<size_t>(type)].name; }
void append_text(std::string& out, DType type) { out += dtype_name(type); }

}  // namespace fastlite
