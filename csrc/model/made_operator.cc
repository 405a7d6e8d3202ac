#include "model/made_operator.h"

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <type_traits>

#include "base/error.h"
#include "model/layout.h"

namespace fastlite::model {
namespace {

using Builder = flatbuffers::FlatBufferBuilder;

template <typename T>
const T& value_as(const Option& option) {
  const T* value = std::get_if<T>(&option.value);
  FL_CHECK(value != nullptr, "the value for ", option.field, " is of the wrong kind");
  return *value;
}

template <typename T>
T narrowed(int64_t value, const Option& option) {
  FL_CHECK(static_cast<int64_t>(static_cast<T>(value)) == value, option.field, " cannot be ", value);
  return static_cast<T>(value);
}

// Null for a field that lies in the table itself.
flatbuffers::Offset<void> add_outside_table(Builder& builder, const Field& field, const Option& option) {
  if (field.type.kind == Kind::kString) {
    const auto& characters = value_as<std::string_view>(option);
    return builder.CreateString(characters.data(), characters.size()).Union();
  }
  if (!field.type.is_list) return {};
  if (field.type.kind == Kind::kFloat) return builder.CreateVector(value_as<std::vector<float>>(option)).Union();
  FL_CHECK(field.type.kind == Kind::kInt32, option.field, " is a list of a kind that cannot be made");
  std::vector<int32_t> items;
  for (const int64_t item : value_as<std::vector<int64_t>>(option)) items.push_back(narrowed<int32_t>(item, option));
  return builder.CreateVector(items).Union();
}

int64_t integer_of(const Field& field, const Option& option) {
  const std::span<const std::string_view> names = field.type.enumerators;
  if (names.empty()) return value_as<int64_t>(option);
  const auto found = std::ranges::find(names, value_as<std::string_view>(option));
  FL_CHECK(found != names.end(), option.field, " cannot be ", value_as<std::string_view>(option));
  return found - names.begin();
}

Buffer serialize(const TableSchema& schema, std::span<const Option> options) {
  Builder builder(/*initial_size=*/128);
  std::vector<flatbuffers::Offset<void>> outside;
  for (const Option& option : options)
    outside.push_back(add_outside_table(builder, schema.field(option.field), option));
  const flatbuffers::uoffset_t start = builder.StartTable();
  for (size_t i = 0; i < options.size(); ++i) {
    const Field& field = schema.field(options[i].field);
    if (!outside[i].IsNull()) {
      builder.AddOffset(slot(field), outside[i]);
      continue;
    }
    visit_stored(field.type.kind, [&]<typename T>(T) {
      if constexpr (std::is_floating_point_v<T>) {
        builder.AddElement<T>(slot(field), value_as<float>(options[i]));
      } else {
        builder.AddElement<T>(slot(field), narrowed<T>(integer_of(field, options[i]), options[i]));
      }
    });
  }
  builder.Finish(flatbuffers::Offset<flatbuffers::Table>(builder.EndTable(start)));
  return {builder.GetBufferPointer(), builder.GetSize()};
}

}  // namespace

Operator make_operator(std::string_view name, std::span<const Option> options, std::vector<Buffer>& storage) {
  const std::span<const OperatorSchema> builtins = builtin_operators();
  const auto found = std::ranges::find(builtins, name, &OperatorSchema::name);
  FL_CHECK(found != builtins.end(), "there is no builtin operator ", name);
  Operator op;
  op.name = found->name;
  op.builtin_code = static_cast<int>(found - builtins.begin());
  op.options = Options(found->options, nullptr);
  if (options.empty()) return op;
  FL_CHECK(found->options != nullptr, name, " takes no options");
  const Buffer& table = storage.emplace_back(serialize(*found->options, options));
  op.options = Options(found->options, flatbuffers::GetRoot<flatbuffers::Table>(table.data()));
  return op;
}

}  // namespace fastlite::model
