#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

// The file format as constant data: the verifier, the reader, the dump and the model builder all work from it.
namespace fastlite::model {

enum class Kind : uint8_t {
  kBool,
  kInt8,
  kUInt8,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
  kFloat,
  kString,
  kTable,
  kUnion,  // the field before it holds a one-byte tag: 0 for nothing, or 1 + the member's position
};

// Calls `visitor` with a zero of the type that stores a kind; strings and tables are stored as offsets.
template <typename Visitor>
auto visit_stored(Kind kind, const Visitor& visitor) {
  switch (kind) {
    case Kind::kBool:
    case Kind::kUInt8:
      return visitor(uint8_t{});
    case Kind::kInt8:
      return visitor(int8_t{});
    case Kind::kUInt16:
      return visitor(uint16_t{});
    case Kind::kInt32:
      return visitor(int32_t{});
    case Kind::kInt64:
      return visitor(int64_t{});
    case Kind::kUInt64:
      return visitor(uint64_t{});
    case Kind::kFloat:
      return visitor(float{});
    default:
      return visitor(uint32_t{});
  }
}

inline size_t stored_size(Kind kind) {
  return visit_stored(kind, [](auto zero) { return sizeof zero; });
}

struct TableSchema;

struct Type {
  constexpr Type(Kind kind, std::span<const std::string_view> values = {}, const TableSchema* tables = nullptr,
                 size_t count = 0)
      : kind(kind), table_count(static_cast<uint8_t>(count)), enumerators(values), tables(tables) {}

  Kind kind;
  bool is_list = false;
  uint8_t table_count;
  std::span<const std::string_view> enumerators;  // numbered from 0; empty unless it is an enum
  const TableSchema* tables;                      // a table's one schema, or a union's members
};

struct Field {
  int number;
  std::string_view name;
  Type type;
  int default_value = 0;
};

struct TableSchema {
  std::string_view name;
  std::span<const Field> fields;

  // Throws if there is none.
  const Field& field(std::string_view field_name) const;
};

struct OperatorSchema {
  std::string_view name;
  const TableSchema* options;  // null where the operator has none
};

inline constexpr std::string_view kFileIdentifier = "TFL3";
inline constexpr int kFormatVersion = 3;

const TableSchema& root_schema();
// Indexed by builtin code.
std::span<const OperatorSchema> builtin_operators();

}  // namespace fastlite::model
