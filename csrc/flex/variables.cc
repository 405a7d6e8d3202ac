// The passes over resource variables.

#include <algorithm>
#include <map>
#include <vector>

#include "core/registry.h"
#include "flex/expansion.h"
#include "flex/passes.h"

namespace fastlite::flex {
namespace {

using model::Operator;

bool is_builtin(const Operator& op, std::string_view name, size_t inputs, size_t outputs) {
  return !op.is_custom && op.name == name && op.inputs.size() == inputs && op.outputs.size() == outputs &&
         std::ranges::count(op.inputs, model::kAbsent) == 0;
}

bool same_variable(const Operator& a, const Operator& b) {
  return a.options.string("shared_name") == b.options.string("shared_name") &&
         a.options.string("container") == b.options.string("container");
}

// From a node that reads or assigns one of those handles.
std::optional<Variable> declared_in(const model::Subgraph& graph, const std::vector<int>& handles) {
  for (const Operator& op : graph.operators) {
    const bool reads = is_builtin(op, "READ_VARIABLE", 1, 1);
    if ((!reads && !is_builtin(op, "ASSIGN_VARIABLE", 2, 0)) || std::ranges::count(handles, op.inputs[0]) == 0)
      continue;
    const model::Tensor& value = graph.tensors[reads ? op.outputs[0] : op.inputs[1]];
    if (const auto sizes = declared_sizes(value); sizes && all_known(sizes)) return Variable{value.type, *sizes};
  }
  return std::nullopt;
}

bool is_restore(const Operator& op) { return op.name == "FlexRestore" && op.origin != nullptr && op.obstacle.empty(); }

// Gives a restored tensor of open shape that of its variable, so that a checkpoint of another model is refused.
void declare_as_variable(Draft& draft, int restored) {
  if (all_known(declared_sizes(draft.tensor(restored)))) return;
  for (const int reader : draft.readers(restored)) {
    if (!is_builtin(draft.node(reader), "ASSIGN_VARIABLE", 2, 0)) continue;
    const std::optional<Variable> variable = find_variable(draft, draft.node(reader).inputs[0]);
    if (variable && variable->type == draft.tensor(restored).type)
      declare_sizes(draft.tensor(restored), variable->sizes);
  }
}

// Moves the restoring nodes and those that they depend on to the front, unless one of those must keep its place.
void hoist(Draft& draft) {
  std::vector<int>& order = draft.graph().order;
  std::vector<bool> early(order.size());
  for (size_t position = order.size(); position-- > 0;) {
    const Operator& op = draft.node(order[position]);
    const bool restores = is_restore(op) || op.name == "FlexOpenCheckpoint";
    if (!restores && !early[order[position]]) continue;
    const auto kernel = kernel_registry().find(op.name);
    if (!restores && (kernel == kernel_registry().end() || kernel->second.traits.stateful)) return;
    early[order[position]] = true;
    for (const int input : op.inputs) {
      if (draft.writer(input) >= 0) early[draft.writer(input)] = true;
    }
  }
  std::ranges::stable_partition(order, [&](int node) { return static_cast<bool>(early[node]); });
}

}  // namespace

std::optional<Variable> find_variable(const Draft& draft, int handle) {
  const Operator* named = draft.writer(handle, "VAR_HANDLE", 0);
  if (named == nullptr || named->is_custom) return declared_in(draft.graph(), {handle});
  for (const model::Subgraph& graph : draft.whole().model.subgraphs) {
    std::vector<int> handles;
    for (const Operator& op : graph.operators) {
      if (is_builtin(op, "VAR_HANDLE", 0, 1) && same_variable(op, *named)) handles.push_back(op.outputs[0]);
    }
    if (auto variable = declared_in(graph, handles)) return variable;
  }
  return std::nullopt;
}

void restore_first(Draft& draft) {
  // Where the subgraph saves too, each node must see the file as it is at its turn.
  const bool saves = std::ranges::count(draft.graph().operators, "FlexSave", &Operator::name) > 0;
  std::map<int, std::vector<int>> readers_by_file;
  for (const int node : draft.graph().order) {
    if (is_restore(draft.node(node))) readers_by_file[saves ? node : draft.node(node).inputs[0]].push_back(node);
  }
  if (readers_by_file.empty()) return;
  for (const auto& [file, readers] : readers_by_file) {
    Expansion ahead(draft, readers[0]);
    Values opened;
    while (opened.size() < readers.size()) opened.push_back(ahead.temporary(DType::kVariant));
    ahead.add_kernel("FlexOpenCheckpoint", {ahead.input(0)}, opened);
    ahead.precede_node();
    for (size_t i = 0; i < readers.size(); ++i) {
      draft.node(readers[i]).inputs[0] = opened[i].tensor;
      declare_as_variable(draft, draft.node(readers[i]).outputs[0]);
    }
  }
  draft.settle_order();
  if (!saves) hoist(draft);
}

}  // namespace fastlite::flex
