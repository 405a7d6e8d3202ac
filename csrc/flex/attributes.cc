#include "flex/attributes.h"

#include <algorithm>
#include <bit>
#include <string>

#include "base/error.h"
#include "model/custom_options.h"

namespace fastlite::flex {
namespace {

constexpr int kAttributesOfNode = 5;
enum EntryField : uint8_t { kKey = 1, kValue };
// A list numbers its items' fields in the same way.
enum ValueField : uint8_t { kList = 1, kString, kInteger, kFloat, kBool, kType, kShape };

// Counts of operands, and hints for devices, threads and gradients.
constexpr std::string_view kWithoutEffect[] = {"N",      "use_cudnn_on_gpu", "use_locking", "grad_a",
                                               "grad_b", "grad_x",           "grad_y",      "validate_indices"};

float take_float(std::string_view& bytes) {
  return std::bit_cast<float>(static_cast<uint32_t>(take_little_endian(bytes, sizeof(float))));
}

model::Option::Value list_option(const Message& list) {
  if (!list.has(kFloat)) return list.integers(kInteger);
  const std::string all = list.joined(kFloat);
  std::vector<float> values;
  for (std::string_view rest = all; !rest.empty();) values.push_back(take_float(rest));
  return values;
}

}  // namespace

Attributes::Attributes(const model::Operator& op) {
  if (op.custom_options.empty()) return;
  for (const std::string_view bytes : Message(model::listed_string(op.custom_options, 1)).repeated(kAttributesOfNode)) {
    const Message entry(bytes);
    if (!entry.bytes(kKey).starts_with('_')) values_[entry.bytes(kKey)] = entry.bytes(kValue);
  }
}

std::optional<Message> Attributes::find(std::string_view name, int kind, bool required) {
  const auto found = values_.find(name);
  if (found == values_.end()) {
    FL_CHECK(!required, "it lacks the attribute ", name);
    return std::nullopt;
  }
  read_.insert(found->first);
  Message value(found->second);
  FL_CHECK(value.has(kind), "its attribute ", name, " is of the wrong kind");
  return value;
}

int64_t Attributes::integer(std::string_view name, std::optional<int64_t> fallback) {
  const auto value = find(name, kInteger, !fallback);
  return value ? value->integer(kInteger) : fallback.value_or(0);
}

bool Attributes::boolean(std::string_view name, bool fallback) {
  const auto value = find(name, kBool, false);
  return value ? value->integer(kBool) != 0 : fallback;
}

float Attributes::real(std::string_view name, std::optional<float> fallback) {
  const auto value = find(name, kFloat, !fallback);
  if (!value) return fallback.value_or(0);
  std::string_view bytes = value->bytes(kFloat);
  return take_float(bytes);
}

std::string_view Attributes::string(std::string_view name, std::optional<std::string_view> fallback) {
  const auto value = find(name, kString, !fallback);
  return value ? value->bytes(kString) : fallback.value_or("");
}

std::string_view Attributes::choice(std::string_view name, std::initializer_list<std::string_view> allowed) {
  const std::string_view value = string(name, *allowed.begin());
  require(std::ranges::count(allowed, value) > 0, name);
  return value;
}

std::optional<DType> Attributes::type(std::string_view name) {
  const auto value = find(name, kType, false);
  return value ? type_from_code(value->integer(kType)) : std::nullopt;
}

std::vector<int64_t> Attributes::integers(std::string_view name) {
  const auto value = find(name, kList, false);
  return value ? value->message(kList).integers(kInteger) : std::vector<int64_t>();
}

std::optional<std::vector<int64_t>> Attributes::sizes(std::string_view name) {
  const auto value = find(name, kShape, false);
  return value ? read_sizes(value->message(kShape)) : std::nullopt;
}

std::optional<model::Option::Value> Attributes::option(std::string_view name) {
  const auto found = values_.find(name);
  if (found == values_.end()) return std::nullopt;
  read_.insert(found->first);
  const Message value(found->second);
  if (value.has(kList)) return list_option(value.message(kList));
  if (value.has(kString)) return value.bytes(kString);
  if (value.has(kFloat)) return real(name);
  return value.has(kBool) ? value.integer(kBool) : integer(name);
}

void Attributes::require(bool condition, std::string_view name) {
  FL_CHECK(condition, "this value of the attribute ", name, " is not supported");
}

void Attributes::refuse_unread() const {
  for (const auto& [name, bytes] : values_) {
    if (read_.contains(name) || std::ranges::count(kWithoutEffect, name) > 0) continue;
    const Message value(bytes);
    if (value.has(kType) || value.message(kList).has(kType)) continue;
    // Whatever it says, an index out of range is an error here; "IGNORE" asks for something else.
    if (name == "bad_indices_policy" && value.bytes(kString) != "IGNORE") continue;
    fail("the attribute ", name, " is not supported");
  }
}

}  // namespace fastlite::flex
