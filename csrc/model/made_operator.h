#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "base/buffer.h"
#include "model/model.h"

// Builtin operators that no file holds, for translations.
namespace fastlite::model {

// One field of an operator's options, by the schema's name. An enum's value is given by name too.
struct Option {
  using Value = std::variant<int64_t, float, std::string_view, std::vector<int64_t>, std::vector<float>>;
  std::string_view field;
  Value value;
};

// An operator without operands. Its options lie in a buffer that is added to `storage`. Throws for an operator, a field
// or a value that the schema lacks.
Operator make_operator(std::string_view name, std::span<const Option> options, std::vector<Buffer>& storage);

}  // namespace fastlite::model
