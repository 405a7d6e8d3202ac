// A file's tables as dictionaries, in the form that fastlite._schema.serialize takes.
#include <span>

#include "bindings/errors.h"
#include "bindings/graph.h"
#include "model/verifier.h"

namespace fastlite::bindings {
namespace {

using model::Field;
using model::Kind;

py::object integer(const Field& field, int64_t value) {
  if (field.type.kind == Kind::kBool) return py::bool_(value != 0);
  if (value >= 0 && value < std::ssize(field.type.enumerators)) return decode(field.type.enumerators[value]);
  return py::int_(value);
}

// A field that is not a table.
py::object plain_value(const model::Options& table, const Field& field) {
  const Kind kind = field.type.kind;
  if (kind == Kind::kString) return decode(table.string(field.name));
  if (!field.type.is_list) {
    return kind == Kind::kFloat ? py::float_(table.real(field.name)) : integer(field, table.integer(field.name));
  }
  if (kind == Kind::kUInt8) {
    const auto bytes = table.bytes(field.name);
    return py::bytes(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  py::list values;
  if (kind == Kind::kFloat) {
    for (const float value : table.reals(field.name)) values.append(value);
  } else {
    for (const int64_t value : table.integers(field.name)) values.append(integer(field, value));
  }
  return values;
}

class TableReader {
 public:
  explicit TableReader(const py::bytes& content) : content_(content), view_(content) {}

  py::dict root() const { return table(model::verify(std::as_bytes(std::span(content_)))); }

 private:
  py::dict table(const model::Record& record) const {
    py::dict fields;
    for (const Field& field : record.schema()->fields) fields[decode(field.name)] = value(record, field);
    return fields;
  }

  py::object value(const model::Record& record, const Field& field) const {
    if (field.type.is_list && field.type.kind == Kind::kUInt8) return slice(record.bytes(field.name));
    if (field.type.tables == nullptr) return plain_value(record, field);
    if (field.type.is_list) {
      py::list tables;
      for (const model::Record& entry : record.records(field.name)) tables.append(table(entry));
      return tables;
    }
    const model::Record child = record.record(field.name);
    if (!child.present()) return py::none();
    if (field.type.kind == Kind::kUnion) return py::make_tuple(decode(child.schema()->name), table(child));
    return table(child);
  }

  // Buffers are most of a file, so they are not copied.
  py::object slice(std::span<const uint8_t> bytes) const {
    if (bytes.data() == nullptr) return py::none();
    const auto start = reinterpret_cast<const char*>(bytes.data()) - content_.data();
    return checked(PySequence_GetSlice(view_.ptr(), start, start + std::ssize(bytes)));
  }

  std::string_view content_;
  py::memoryview view_;
};

}  // namespace

py::dict options_dict(const model::Options& options) {
  py::dict fields;
  if (options.schema() == nullptr) return fields;
  for (const Field& field : options.schema()->fields) fields[decode(field.name)] = plain_value(options, field);
  return fields;
}

void bind_tables(py::module_& module) {
  module.def("read_tables", [](const py::bytes& content) { return TableReader(content).root(); });
}

}  // namespace fastlite::bindings
