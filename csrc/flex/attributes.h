#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "flex/protobuf.h"
#include "model/made_operator.h"
#include "model/model.h"

namespace fastlite::flex {

// The attributes of a Flex operator, from the NodeDef in its custom options. It notes which were asked for, so that one
// that nobody obeys can be refused. One that is left out reads as its fallback, and throws if there is none.
class Attributes {
 public:
  // Throws if the options are damaged.
  explicit Attributes(const model::Operator& op);

  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool boolean(std::string_view name, bool fallback = false);
  float real(std::string_view name, std::optional<float> fallback = {});
  std::string_view string(std::string_view name, std::optional<std::string_view> fallback = {});
  // A string that must be one of these. The first is the fallback.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> allowed);
  std::optional<DType> type(std::string_view name);
  // Empty if it is left out.
  std::vector<int64_t> integers(std::string_view name);
  // As `read_sizes` gives it.
  std::optional<std::vector<int64_t>> sizes(std::string_view name);
  // Whatever its kind, as the value of a builtin option.
  std::optional<model::Option::Value> option(std::string_view name);

  // For an attribute that cannot change the result, or that a kernel reads.
  void ignore(std::string_view name) { read_.insert(name); }
  // Throws, naming the attribute, unless the condition on it holds.
  static void require(bool condition, std::string_view name);
  // Throws for an attribute that was not asked for. Types are exempt, since the tensors have them too.
  void refuse_unread() const;

 private:
  // The value's bytes, if it is there. `kind` is the field that must hold it.
  std::optional<Message> find(std::string_view name, int kind, bool required);

  std::map<std::string_view, std::string_view> values_;
  std::set<std::string_view> read_;
};

}  // namespace fastlite::flex
