#include "runtime/intermediates.h"

#include <algorithm>
#include <set>
#include <utility>

namespace fastlite::runtime {
namespace {

// A program that asks for this many intermediates wants them all, and should not pay a plan and a run for each.
constexpr size_t kRequestsBeforeAll = 16;

bool is_at_hand(const Subgraph& graph, int index) {
  return graph.input_position(index) >= 0 ||
         (owns_memory(graph.tensor(index)) && graph.context().settings.has_plugins());
}

// The model, with the subgraph cut down to the nodes between the tensors that are at hand and the wanted ones.
std::shared_ptr<const model::Model> pruned(const Subgraph& graph, const std::set<int>& wanted) {
  const Context& context = graph.context();
  // The copy points into the original.
  const auto both =
      std::make_shared<std::pair<std::shared_ptr<const model::Model>, model::Model>>(context.model, *context.model);
  both->second.translated = true;
  model::Subgraph& part = both->second.subgraphs[graph.index()];
  std::set<int> needed = wanted;
  part.order.clear();
  for (auto node = graph.source().order.rbegin(); node != graph.source().order.rend(); ++node) {
    const model::Operator& op = part.operators[*node];
    const auto must_be_computed = [&](int index) { return needed.contains(index) && !is_at_hand(graph, index); };
    if (std::ranges::none_of(op.outputs, must_be_computed)) continue;
    part.order.push_back(*node);
    for (const int index : op.outputs) needed.erase(index);
    needed.insert(op.inputs.begin(), op.inputs.end());
  }
  std::ranges::reverse(part.order);
  std::erase_if(needed, [&](int index) { return index == model::kAbsent || !is_at_hand(graph, index); });
  part.inputs.assign(needed.begin(), needed.end());
  part.outputs.assign(wanted.begin(), wanted.end());
  return {both, &both->second};
}

// Allocates at the shapes of `input(position)`.
void fit(Subgraph& graph, FunctionRef<const Tensor&(size_t position)> input) {
  const std::vector<int>& inputs = graph.source().inputs;
  for (size_t position = 0; position < inputs.size(); ++position) {
    graph.resize_input(inputs[position], input(position).shape);
  }
  graph.allocate();
}

Tensor without_memory(const Tensor& tensor) {
  Tensor copy(tensor.index, *tensor.source);
  copy.constant = nullptr;
  copy.storage = Storage::kDynamic;
  return copy;
}

}  // namespace

uint64_t state_version(Context& context) {
  uint64_t sum = 0;
  for (const State::Slot& slot : context.state.slots()) sum += slot.version;
  return sum;
}

Tensor* Intermediates::find(int index) {
  const auto found = values_.find(index);
  return found != values_.end() ? &found->second : nullptr;
}

void Intermediates::add(const Subgraph& graph, int index) {
  Context& context = graph.context();
  std::set<int> wanted{index};
  std::erase_if(values_, [&](const auto& value) { return is_at_hand(graph, value.first); });
  for (const auto& value : values_) wanted.insert(value.first);
  if (wanted.size() >= kRequestsBeforeAll && !context.settings.has_plugins()) {
    for (const int node : graph.source().order) {
      for (const int output : graph.source().operators[node].outputs) {
        if (!graph.tensor(output).constant) wanted.insert(output);
      }
    }
  }
  Settings settings = context.settings;
  settings.custom_kernels.clear();
  std::erase_if(settings.delegates, [](const auto& delegate) { return delegate->is_plugin(); });
  // They join once the state is copied, since planning for them would number its slots in another order.
  const Delegates delegates = std::exchange(settings.delegates, {});
  auto second = std::make_unique<Interpreter>(pruned(graph, wanted), std::move(settings));
  second->context().settings.delegates = delegates;
  for (const State::Slot& slot : context.state.slots()) {
    State::Slot& copy = second->context().state.slot(slot.name);
    if (slot.assigned) copy.write(slot.value.type).assign(slot.value);
  }
  Subgraph& part = second->subgraph(graph.index());
  fit(part, [&](size_t position) -> const Tensor& { return graph.tensor(part.source().inputs[position]); });

  forget();
  sources_.clear();
  for (const int source : part.source().inputs) sources_.push_back(without_memory(graph.tensor(source)));
  for (const int output : wanted) values_.try_emplace(output, without_memory(graph.tensor(output)));
  second_ = std::move(second);
  subgraph_ = graph.index();
  state_version_ = state_version(context);
  remember(graph);
}

void Intermediates::remember(const Subgraph& graph) {
  forget();
  // Under another plan, a plug-in may give other tensors.
  const auto at_hand = [&](int index) { return is_at_hand(graph, index); };
  const model::Subgraph& part = second_->subgraph(subgraph_).source();
  const auto is_superseded = [&](int node) { return std::ranges::all_of(part.operators[node].outputs, at_hand); };
  if (state_version(graph.context()) != state_version_ || !std::ranges::all_of(part.inputs, at_hand) ||
      std::ranges::any_of(part.order, is_superseded)) {
    return;
  }
  for (Tensor& source : sources_) source.assign(graph.tensor(source.index));
  stage_ = Stage::kRemembered;
}

void Intermediates::compute() {
  if (stage_ != Stage::kRemembered) return;
  Subgraph& part = second_->subgraph(subgraph_);
  fit(part, [&](size_t position) -> const Tensor& { return sources_[position]; });
  for (const Tensor& source : sources_) part.tensor(source.index).assign(source);
  second_->invoke(subgraph_);
  for (auto& [index, value] : values_) value.assign(part.tensor(index));
  stage_ = Stage::kComputed;
}

}  // namespace fastlite::runtime
