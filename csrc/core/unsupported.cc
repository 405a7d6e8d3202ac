#include "core/unsupported.h"

#include <map>
#include <set>

namespace fastlite {
namespace {

struct Remedy {
  std::string_view kind;
  std::string_view advice;
  auto operator<=>(const Remedy&) const = default;
};

Remedy remedy_for(const model::Operator& op) {
  if (!op.is_custom) {
    return {"builtin ops without a CPU kernel",
            "Convert the model again without them, or pass a delegate that runs them."};
  }
  if (op.name.starts_with("Flex")) {
    return {"Select TensorFlow (Flex) ops",
            "Convert the model again with TFLITE_BUILTINS only, or supply each in Python: Interpreter(..., "
            "custom_ops={\"FlexName\": fastlite.CustomOp(function, shapes=rule)})."};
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
  const auto note = [&](const model::Operator& op) {
    if (context.find_kernel(op) != nullptr) return;
    missing[remedy_for(op)].insert(op.obstacle.empty() ? text(op.name) : text(op.name, " (", op.obstacle, ")"));
  };
  for (const int node : plan.graph.source().order) {
    if (plan.replaced_by_node[node] < 0) note(*plan.graph.nodes[node].source);
  }
  if (missing.empty()) return;
  for (const model::Subgraph& other : context.model->subgraphs) {
    if (&other == &plan.graph.source()) continue;
    for (const model::Operator& op : other.operators) note(op);
  }
  std::string message = "The model has operators that fastlite cannot run.";
  for (const auto& [remedy, names] : missing) {
    std::string list;
    for (const std::string_view name : names) list += text(list.empty() ? "" : ", ", name);
    message += text(" It has ", remedy.kind, ": ", list, ". ", remedy.advice);
  }
  throw UnsupportedError(message);
}

}  // namespace fastlite
