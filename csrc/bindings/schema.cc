// The file format's table of facts, and the operators that have kernels.
#include "model/schema.h"

#include <array>

#include "bindings/bindings.h"
#include "core/registry.h"
#include "flex/rule.h"

namespace fastlite::bindings {
namespace {

// As model::Kind.
constexpr std::array kKindNames{"bool",  "int8",   "uint8",   "uint16", "int32", "uint32",
                                "int64", "uint64", "float32", "string", "table", "union"};

void add_table(const model::TableSchema& schema, const py::dict& tables) {
  py::list fields;
  for (const model::Field& field : schema.fields) {
    py::list choices;
    for (const std::string_view value : field.type.enumerators) choices.append(value);
    for (const model::TableSchema& member : std::span(field.type.tables, field.type.table_count)) {
      choices.append(member.name);
      add_table(member, tables);
    }
    fields.append(py::make_tuple(field.number, field.name, kKindNames[static_cast<size_t>(field.type.kind)],
                                 field.type.is_list, field.default_value, choices));
  }
  tables[py::cast(schema.name)] = fields;
}

py::dict schema_tables() {
  py::dict tables;
  add_table(model::root_schema(), tables);
  return tables;
}

py::list schema_operators() {
  py::list operators;
  for (const model::OperatorSchema& op : model::builtin_operators()) {
    operators.append(py::make_tuple(op.name, op.options != nullptr ? py::cast(op.options->name) : py::none()));
  }
  return operators;
}

}  // namespace

void bind_schema(py::module_& module) {
  module.def("schema_tables", schema_tables);
  module.def("schema_operators", schema_operators);
  module.def("registered_operators", [] {
    py::dict operators;
    for (const auto& [name, registration] : kernel_registry()) {
      operators[py::cast(name)] = py::make_tuple(registration.traits.types, registration.traits.custom);
    }
    return operators;
  });
  module.def("flex_operators", [] {
    py::dict families;
    for (const auto& [name, rule] : flex::rules()) families[py::cast(name)] = rule.family;
    return families;
  });
}

}  // namespace fastlite::bindings
