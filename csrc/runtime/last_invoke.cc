#include "runtime/last_invoke.h"

#include <algorithm>

namespace fastlite::runtime {

LastInvoke::LastInvoke(Context& context) : context_(context) {
  for (const model::Subgraph& graph : context.model->subgraphs) {
    has_variables_ |= std::ranges::any_of(graph.tensors, &model::Tensor::is_variable);
  }
}

void LastInvoke::starting(const Subgraph& graph) {
  graph_ = nullptr;
  inputs_changed_ = false;
  state_changed_ = has_variables_;
  state_version_ = state_version();
  for (size_t position = 0; position < watches_.size(); ++position) {
    watches_[position].copied = false;
    if (graph.index() == 0 && watches_[position].token.use_count() > 1) copy_input(position);
  }
}

std::shared_ptr<const void> LastInvoke::watch(size_t position) {
  const Subgraph& main = context_.subgraph(0);
  watches_.resize(main.source().inputs.size());
  Watch& watch = watches_[position];
  if (!watch.token) watch.token = std::make_shared<char>();
  if (graph_ == &main && !inputs_changed_ && !watch.copied) copy_input(position);
  return watch.token;
}

std::string_view LastInvoke::obstacle(const Subgraph& graph) const {
  if (graph_ != &graph) return "another subgraph has run since";
  if (state_changed_ || state_version() != state_version_) return "the model's state has changed since invoke() began";
  bool changed = inputs_changed_ || !graph.allocated();
  for (size_t position = 0; position < watches_.size() && !changed; ++position) {
    if (!watches_[position].copied) continue;
    const Tensor& input = graph.input(position);
    changed = !std::ranges::equal(watches_[position].copy, std::span(input.data, input.bytes));
  }
  return changed ? "the inputs have changed since the last invoke()" : "";
}

void LastInvoke::copy_input(size_t position) {
  if (state_changed_ || context_.settings.preserve_all_tensors) return;
  const Tensor& input = context_.subgraph(0).input(position);
  watches_[position].copy.assign(input.data, input.data + input.bytes);
  watches_[position].copied = true;
}

uint64_t LastInvoke::state_version() const {
  uint64_t sum = 0;
  for (const State::Slot& slot : context_.state.slots()) sum += slot.version;
  return sum;
}

}  // namespace fastlite::runtime
