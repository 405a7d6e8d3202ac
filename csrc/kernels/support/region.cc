#include "kernels/support/region.h"

#include "core/context.h"

namespace fastlite::kernels {

compute::Combine region_combine(const Node& node, std::string_view option) {
  using compute::Combine;
  const int64_t index = node.options().integer(option);
  const auto& subgraphs = node.context().model->subgraphs;
  FL_CHECK(index >= 0 && index < std::ssize(subgraphs), option, " is ", index, ", but the model has ", subgraphs.size(),
           " subgraphs");
  const auto& operators = subgraphs[index].operators;
  if (operators.empty()) return Combine::kReplace;
  FL_CHECK(operators.size() == 1, "subgraph ", index, " has ", operators.size(),
           " operators; only one is supported there");
  const std::string_view name = operators[0].name;
  if (name == "ADD" || name == "STABLEHLO_ADD") return Combine::kAdd;
  if (name == "MUL" || name == "STABLEHLO_MULTIPLY") return Combine::kMultiply;
  if (name == "MAXIMUM" || name == "STABLEHLO_MAXIMUM") return Combine::kMax;
  if (name == "MINIMUM" || name == "STABLEHLO_MINIMUM") return Combine::kMin;
  if (name == "LOGICAL_AND" || name == "STABLEHLO_AND") return Combine::kAnd;
  if (name == "LOGICAL_OR" || name == "STABLEHLO_OR") return Combine::kOr;
  fail("subgraph ", index, " combines values with ", name,
       "; only add, multiply, maximum, minimum, and, or are supported");
}

}  // namespace fastlite::kernels
