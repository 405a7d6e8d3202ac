#include "kernels/support/region.h"

#include "core/context.h"

namespace fastlite::kernels {

using compute::Combine;

std::optional<Combine> combine_named(std::string_view name) {
  if (name == "ADD" || name == "STABLEHLO_ADD") return Combine::kAdd;
  if (name == "MUL" || name == "STABLEHLO_MULTIPLY") return Combine::kMultiply;
  if (name == "MAXIMUM" || name == "STABLEHLO_MAXIMUM") return Combine::kMax;
  if (name == "MINIMUM" || name == "STABLEHLO_MINIMUM") return Combine::kMin;
  if (name == "LOGICAL_AND" || name == "STABLEHLO_AND" || name == "ALL") return Combine::kAnd;
  if (name == "LOGICAL_OR" || name == "STABLEHLO_OR" || name == "ANY") return Combine::kOr;
  return std::nullopt;
}

Combine region_combine(const Node& node, std::string_view option) {
  const int64_t index = node.options().integer(option);
  const auto& subgraphs = node.context().model->subgraphs;
  FL_CHECK(index >= 0 && index < std::ssize(subgraphs), option, " is ", index, ", but the model has ", subgraphs.size(),
           " subgraphs");
  const auto& operators = subgraphs[index].operators;
  if (operators.empty()) return Combine::kReplace;
  FL_CHECK(operators.size() == 1, "subgraph ", index, " has ", operators.size(),
           " operators; only one is supported there");
  const std::optional<Combine> combine = combine_named(operators[0].name);
  FL_CHECK(combine, "subgraph ", index, " combines values with ", operators[0].name,
           "; only add, multiply, maximum, minimum, and, or are supported");
  return *combine;
}

}  // namespace fastlite::kernels
