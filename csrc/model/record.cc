#include "model/record.h"

#include <flatbuffers/string.h>
#include <flatbuffers/table.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "model/layout.h"

namespace fastlite::model {
namespace {

using flatbuffers::Table;

const Field& field_of(const TableSchema* schema, std::string_view name) {
  FL_CHECK(schema != nullptr, "the operator has no option ", name);
  return schema->field(name);
}

template <typename T>
const T* follow(const void* table, const Field& field) {
  return table == nullptr ? nullptr : static_cast<const Table*>(table)->GetPointer<const T*>(slot(field));
}

template <typename Result>
Result read_scalar(const void* table, const Field& field) {
  FL_CHECK(field.type.kind < Kind::kString && !field.type.is_list, field.name, " is not a number");
  if (table == nullptr) return static_cast<Result>(field.default_value);
  return visit_stored(field.type.kind, [&]<typename T>(T) {
    return static_cast<Result>(
        static_cast<const Table*>(table)->GetField<T>(slot(field), static_cast<T>(field.default_value)));
  });
}

template <typename Result>
std::vector<Result> read_list(const void* table, const Field& field) {
  FL_CHECK(field.type.kind < Kind::kString && field.type.is_list, field.name, " is not a list of numbers");
  const auto* list = follow<flatbuffers::Vector<uint8_t>>(table, field);
  if (list == nullptr) return {};
  std::vector<Result> values(list->size());
  visit_stored(field.type.kind, [&]<typename T>(T element) {
    for (size_t i = 0; i < values.size(); ++i) {
      // Some writers align 64-bit elements to only four bytes.
      std::memcpy(&element, list->Data() + i * sizeof element, sizeof element);
      values[i] = static_cast<Result>(element);
    }
  });
  return values;
}

}  // namespace

bool Options::has(std::string_view field) const {
  if (table_ == nullptr) return false;
  const auto found = std::ranges::find(schema_->fields, field, &Field::name);
  return found != schema_->fields.end() && static_cast<const Table*>(table_)->CheckField(slot(*found));
}

int64_t Options::integer(std::string_view field) const {
  return read_scalar<int64_t>(table_, field_of(schema_, field));
}

float Options::real(std::string_view field) const { return read_scalar<float>(table_, field_of(schema_, field)); }

std::string_view Options::string(std::string_view field) const {
  const auto characters = bytes(field);
  return {reinterpret_cast<const char*>(characters.data()), characters.size()};
}

std::string_view Options::enumerator(std::string_view field) const {
  const auto names = field_of(schema_, field).type.enumerators;
  FL_CHECK(!names.empty(), field, " is not an enum");
  const int64_t value = integer(field);
  FL_CHECK(value >= 0 && value < std::ssize(names), field, " has the unknown value ", value);
  return names[value];
}

std::vector<int64_t> Options::integers(std::string_view field) const {
  return read_list<int64_t>(table_, field_of(schema_, field));
}

std::vector<float> Options::reals(std::string_view field) const {
  return read_list<float>(table_, field_of(schema_, field));
}

std::span<const uint8_t> Options::bytes(std::string_view field) const {
  const Field& found = field_of(schema_, field);
  FL_CHECK(found.type.kind == (found.type.is_list ? Kind::kUInt8 : Kind::kString), field, " does not hold bytes");
  const auto* list = follow<flatbuffers::Vector<uint8_t>>(table_, found);
  if (list == nullptr) return {};
  return {list->Data(), list->size()};
}

Record Record::record(std::string_view field) const {
  const Field& found = field_of(schema_, field);
  FL_CHECK(found.type.tables != nullptr && !found.type.is_list, field, " is not a table");
  const TableSchema* schema = table_ == nullptr ? found.type.tables : target(*static_cast<const Table*>(table_), found);
  return {schema, schema == nullptr ? nullptr : follow<Table>(table_, found)};
}

std::vector<Record> Record::records(std::string_view field) const {
  const Field& found = field_of(schema_, field);
  FL_CHECK(found.type.tables != nullptr && found.type.is_list, field, " is not a list of tables");
  std::vector<Record> tables;
  if (const auto* list = follow<TableList>(table_, found)) {
    tables.reserve(list->size());
    for (const Table* table : *list) tables.emplace_back(found.type.tables, table);
  }
  return tables;
}

}  // namespace fastlite::model
