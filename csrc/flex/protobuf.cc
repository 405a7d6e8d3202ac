#include "flex/protobuf.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace fastlite::flex {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };
enum ShapeField : uint8_t { kAxis = 2, kUnknownRank = 3 };
constexpr int kAxisSize = 1;

using enum DType;
using TypeCode = std::pair<int64_t, DType>;
constexpr TypeCode kTypeCodes[] = {{1, kFloat32},   {2, kFloat64}, {3, kInt32},       {4, kUInt8},    {5, kInt16},
                                   {6, kInt8},      {7, kString},  {8, kComplex64},   {9, kInt64},    {10, kBool},
                                   {14, kBFloat16}, {17, kUInt16}, {18, kComplex128}, {19, kFloat16}, {20, kResource},
                                   {21, kVariant},  {22, kUInt32}, {23, kUInt64}};

std::string_view take_value(std::string_view& bytes, uint64_t wire_type) {
  if (wire_type == kSized) return take_bytes(bytes, take_varint(bytes));
  if (wire_type == kFixed32 || wire_type == kFixed64) return take_bytes(bytes, wire_type == kFixed32 ? 4 : 8);
  FL_CHECK(wire_type == kVarint, "a field has the unknown wire type ", wire_type);
  const std::string_view start = bytes;
  take_varint(bytes);
  return start.substr(0, start.size() - bytes.size());
}

}  // namespace

std::string_view take_bytes(std::string_view& bytes, uint64_t size) {
  FL_CHECK(size <= bytes.size(), "a field of ", size, " bytes runs past the ", bytes.size(), " that are left");
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take_bytes(bytes, 1)[0]);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  fail("a number does not end");
}

uint64_t take_little_endian(std::string_view& bytes, size_t size) {
  const std::string_view taken = take_bytes(bytes, size);
  uint64_t value = 0;
  for (size_t i = 0; i < size; ++i) value |= uint64_t{static_cast<uint8_t>(taken[i])} << (8 * i);
  return value;
}

void append_varint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

void append_little_endian(std::string& out, uint64_t value, size_t size) {
  for (size_t i = 0; i < size; ++i) out += static_cast<char>(value >> (8 * i));
}

void append_field(std::string& out, int number, uint64_t value) {
  append_varint(out, number << 3 | kVarint);
  append_varint(out, value);
}

void append_field(std::string& out, int number, std::string_view bytes) {
  append_varint(out, number << 3 | kSized);
  append_varint(out, bytes.size());
  out += bytes;
}

Message::Message(std::string_view bytes) {
  while (!bytes.empty()) {
    const uint64_t tag = take_varint(bytes);
    fields_.push_back({tag >> 3, take_value(bytes, tag & 7)});
  }
}

std::vector<std::string_view> Message::repeated(int number) const {
  std::vector<std::string_view> found;
  for (const Field& field : fields_) {
    if (std::cmp_equal(field.number, number)) found.push_back(field.bytes);
  }
  return found;
}

bool Message::has(int number) const { return !repeated(number).empty(); }

std::string_view Message::bytes(int number) const {
  const std::vector<std::string_view> found = repeated(number);
  return found.empty() ? std::string_view() : found.back();
}

int64_t Message::integer(int number) const {
  std::string_view found = bytes(number);
  return found.empty() ? 0 : static_cast<int64_t>(take_varint(found));
}

std::vector<int64_t> Message::integers(int number) const {
  std::vector<int64_t> values;
  for (std::string_view packed : repeated(number)) {
    while (!packed.empty()) values.push_back(static_cast<int64_t>(take_varint(packed)));
  }
  return values;
}

std::string Message::joined(int number) const {
  std::string all;
  for (const std::string_view part : repeated(number)) all += part;
  return all;
}

std::optional<DType> type_from_code(int64_t code) {
  const auto* found = std::ranges::find(kTypeCodes, code, &TypeCode::first);
  return found != std::end(kTypeCodes) ? std::optional(found->second) : std::nullopt;
}

uint64_t code_of(DType type) {
  const auto* found = std::ranges::find(kTypeCodes, type, &TypeCode::second);
  FL_CHECK(found != std::end(kTypeCodes), "TensorFlow has no type ", type);
  return found->first;
}

std::optional<std::vector<int64_t>> read_sizes(const Message& shape) {
  if (shape.integer(kUnknownRank) != 0) return std::nullopt;
  std::vector<int64_t> sizes;
  for (const std::string_view axis : shape.repeated(kAxis)) sizes.push_back(Message(axis).integer(kAxisSize));
  return sizes;
}

std::string shape_message(const Shape& shape) {
  std::string message;
  for (const int size : shape) {
    std::string axis;
    if (size != 0) append_field(axis, kAxisSize, size);
    append_field(message, kAxis, axis);
  }
  return message;
}

}  // namespace fastlite::flex
