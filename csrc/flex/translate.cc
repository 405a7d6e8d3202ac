// Restates a model's Select TensorFlow (Flex) operators as builtin operators and the kernels of this folder.

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "base/error.h"
#include "core/registry.h"
#include "flex/expansion.h"
#include "flex/passes.h"
#include "flex/rule.h"

namespace fastlite::flex {
namespace {

using IsSupplied = FunctionRef<bool(std::string_view)>;

bool is_flex(const model::Operator& op) { return op.is_custom && op.name.starts_with(kPrefix); }

void translate_node(Draft& draft, int node) {
  const auto rule = rules().find(draft.node(node).name.substr(kPrefix.size()));
  if (rule == rules().end()) return;
  try {
    Expansion expansion(draft, node);
    rule->second.apply(expansion);
    expansion.attributes().refuse_unread();
    expansion.replace_node();
  } catch (const Error& error) {
    draft.node(node).obstacle = draft.whole().texts.emplace_back(error.what());
  }
}

// Optimizers need the shapes that variables are read and assigned with, and what lists can become depends on the loops'
// arithmetic.
enum class Round : uint8_t { kVariables, kOthers, kLists };

Round round_of(std::string_view name) {
  if (name == "FlexVarHandleOp" || name == "FlexReadVariableOp" || name == "FlexAssignVariableOp")
    return Round::kVariables;
  return name.starts_with("FlexTensorList") ? Round::kLists : Round::kOthers;
}

void translate_nodes(std::vector<Draft>& drafts, Round round, IsSupplied is_supplied) {
  for (Draft& draft : drafts) {
    const std::vector<model::Operator>& stored = draft.whole().stored->subgraphs[draft.index()].operators;
    for (int node = 0; node < std::ssize(stored); ++node) {
      const model::Operator& op = stored[node];
      if (!is_flex(op) || round_of(op.name) != round) continue;
      if (is_supplied(op.name)) {
        draft.node(node).obstacle = "custom_ops supplies it";  // which also keeps the passes away from it
      } else if (draft.node(node).origin == nullptr) {
        translate_node(draft, node);
      }
    }
    draft.settle_order();
  }
}

std::shared_ptr<const model::Model> translate(std::shared_ptr<const model::Model> stored, IsSupplied is_supplied) {
  const auto has_flex = [](const model::Subgraph& graph) { return std::ranges::any_of(graph.operators, is_flex); };
  if (stored->translated || std::ranges::none_of(stored->subgraphs, has_flex)) return stored;

  const auto whole = std::make_shared<Translated>();
  whole->model = *stored;
  whole->model.translated = true;
  whole->stored = std::move(stored);
  std::vector<Draft> drafts;
  drafts.reserve(whole->model.subgraphs.size());
  for (int index = 0; index < std::ssize(whole->model.subgraphs); ++index) drafts.emplace_back(*whole, index);

  translate_nodes(drafts, Round::kVariables, is_supplied);
  translate_nodes(drafts, Round::kOthers, is_supplied);
  for (Draft& draft : drafts) restore_first(draft);
  const auto supplies_list = [&](const auto& rule) {
    return rule.first.starts_with("TensorList") && is_supplied(text(kPrefix, rule.first));
  };
  if (std::ranges::none_of(rules(), supplies_list)) make_lists_dense(drafts);
  translate_nodes(drafts, Round::kLists, is_supplied);
  return {whole, &whole->model};
}

const bool kRegistered = add_translator(translate);

}  // namespace
}  // namespace fastlite::flex
