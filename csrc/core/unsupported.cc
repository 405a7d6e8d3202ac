#include "core/unsupported.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/errors.h"

namespace fastlite {
namespace {

constexpr std::string_view kName = "NAME";

struct Remedy {
  std::string_view kind;
  std::string_view advice;
  auto operator<=>(const Remedy&) const = default;
};

bool python_can_hold(const model::Subgraph& graph, const std::vector<int>& operands) {
  return std::ranges::none_of(operands, [&](int index) {
    return index != model::kAbsent && is_one_of(graph.tensors[index].type, DType::kVariant, DType::kResource);
  });
}

Remedy remedy_for(const model::Subgraph& graph, const model::Operator& op) {
  if (!op.is_custom) {
    return {"builtin ops without a CPU kernel",
            "Convert the model again without them, or pass a delegate that runs them."};
  }
  if (op.name.starts_with("Flex")) {
    if (!python_can_hold(graph, op.inputs) || !python_can_hold(graph, op.outputs)) {
      return {"Select TensorFlow (Flex) ops on variants or resources",
              "Move that part out of the model's function, and convert it again."};
    }
    return {"Select TensorFlow (Flex) ops",
            "Supply each in Python: Interpreter(..., custom_ops={\"NAME\": fastlite.CustomOp(function)}), where "
            "function(*inputs, **attributes) returns the outputs."};
  }
  if (op.name.starts_with("edgetpu")) {
    return {"Edge TPU code",
            "Use the model as it was before edgetpu_compiler, or pass "
            "experimental_delegates=[fastlite.load_delegate(\"libedgetpu.so.1\")]."};
  }
  return {
      "unresolved custom ops",
      "Supply each in Python: Interpreter(..., custom_ops={\"Name\": fastlite.CustomOp(function, shapes=rule)}), or "
      "pass a delegate that runs them."};
}

}  // namespace

void refuse_unsupported(const Context& context, const Plan& plan) {
  std::map<Remedy, std::set<std::string>> missing;
  const auto note = [&](const model::Subgraph& graph, const model::Operator& op) {
    if (context.find_kernel(op) != nullptr) return;
    missing[remedy_for(graph, op)].insert(op.obstacle.empty() ? text(op.name) : text(op.name, " (", op.obstacle, ")"));
  };
  for (const int node : plan.graph.source().order) {
    if (plan.replaced_by_node[node] < 0) note(plan.graph.source(), *plan.graph.nodes[node].source);
  }
  if (missing.empty()) return;
  for (const model::Subgraph& other : context.model->subgraphs) {
    if (&other == &plan.graph.source()) continue;
    for (const model::Operator& op : other.operators) note(other, op);
  }
  std::string message = "The model has operators that fastlite cannot run.";
  for (const auto& [remedy, names] : missing) {
    std::string list;
    for (const std::string_view name : names) list += text(list.empty() ? "" : ", ", name);
    std::string advice(remedy.advice);
    // The example names the first operator, without its obstacle.
    if (const size_t at = advice.find(kName); at != std::string::npos) {
      advice.replace(at, kName.size(), list.substr(0, list.find_first_of(" ,")));
    }
    message += text(" It has ", remedy.kind, ": ", list, ". ", advice);
  }
  throw UnsupportedError(message);
}

}  // namespace fastlite
