#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace fastlite::model {

struct TableSchema;

// An operator's builtin options, read by the schema's field names ("stride_w", "fused_activation_function").
// A field that the file leaves out, or all of them where it has no options, reads as the schema's default.
class Options {
 public:
  Options() = default;
  Options(const TableSchema* schema, const void* table) : schema_(schema), table_(table) {}

  // Whether the file has options of the operator's own kind.
  bool present() const { return table_ != nullptr; }
  // Whether the schema has the field and the file stores it.
  bool has(std::string_view field) const;

  int64_t integer(std::string_view field) const;  // enums too
  bool boolean(std::string_view field) const { return integer(field) != 0; }
  float real(std::string_view field) const;
  std::string_view string(std::string_view field) const;
  // An enum's value by name, such as "RELU6"; throws for a value that the schema lacks.
  std::string_view enumerator(std::string_view field) const;
  std::vector<int64_t> integers(std::string_view field) const;
  std::vector<float> reals(std::string_view field) const;
  std::span<const uint8_t> bytes(std::string_view field) const;

  const TableSchema* schema() const { return schema_; }

 protected:
  const TableSchema* schema_ = nullptr;
  const void* table_ = nullptr;
};

}  // namespace fastlite::model
