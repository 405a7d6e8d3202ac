#include "kernels/control/bounds.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <set>
#include <utility>

namespace fastlite::kernels {

Bounds::Bounds(const Subgraph& condition) {
  // The user may be watching the condition's nodes, or running them.
  const Settings& settings = condition.context().settings;
  if (settings.preserve_all_tensors || settings.has_plugins()) return;

  const model::Subgraph& graph = condition.source();
  std::set<int> needed(graph.outputs.begin(), graph.outputs.end());
  std::vector<Less> terms;
  for (auto node = graph.order.rbegin(); node != graph.order.rend(); ++node) {
    const model::Operator& op = graph.operators[*node];
    if (op.is_custom || op.inputs.size() != 2 || op.outputs.size() != 1 || needed.erase(op.outputs[0]) == 0) return;
    if (op.name == "LOGICAL_AND") {
      needed.insert(op.inputs.begin(), op.inputs.end());
      continue;
    }
    const std::optional<Operand> counter = operand_of(condition, op.inputs[0]);
    const std::optional<Operand> limit = operand_of(condition, op.inputs[1]);
    if (op.name != "LESS" || !counter || !limit) return;
    terms.push_back({*counter, *limit});
  }
  if (needed.empty()) terms_ = std::move(terms);
}

std::optional<Bounds::Operand> Bounds::operand_of(const Subgraph& condition, int tensor) {
  if (tensor == model::kAbsent) return std::nullopt;
  const model::Tensor& stored = condition.source().tensors[tensor];
  if (stored.type != DType::kInt32) return std::nullopt;
  Operand operand{.position = condition.input_position(tensor)};
  if (operand.position >= 0) return operand;
  if (!stored.constant || stored.is_variable || stored.shape.elements() != 1) return std::nullopt;
  std::memcpy(&operand.constant, stored.constant->bytes().get(), sizeof operand.constant);
  return operand;
}

std::optional<int64_t> Bounds::headroom(Tensors values) const {
  if (terms_.empty()) return std::nullopt;
  const auto is_single = [&](Operand x) { return x.position < 0 || values[x.position]->bytes == sizeof(int32_t); };
  const auto read = [&](Operand x) { return x.position < 0 ? x.constant : *values[x.position]->as<int32_t>(); };
  int64_t least = std::numeric_limits<int64_t>::max();
  for (const auto& [counter, limit] : terms_) {
    if (!is_single(counter) || !is_single(limit)) return std::nullopt;
    least = std::min(least, int64_t{read(limit)} - read(counter));
  }
  return least;
}

bool Bounds::count_passes(const steps::LstmLoop& loop) const {
  using Role = steps::LstmLoop::Role;
  const auto role = [&](Operand x) { return x.position < 0 ? Role::kKept : loop.roles[x.position]; };
  return !terms_.empty() && std::ranges::all_of(terms_, [&](const Less& term) {
    return role(term.counter) == Role::kCounter && role(term.limit) == Role::kKept;
  });
}

}  // namespace fastlite::kernels
