#include "kernels/support/lowered_kernel.h"

#include <algorithm>

#include "core/context.h"
#include "ir/hybrid.h"

namespace fastlite::kernels {
namespace {

// A hybrid product that the default delegates left, as they do where shapes depend on data, still quantizes its input
// by their rule: the builtin one may waste half of the range.
steps::Setup setup_for(const Node& node, const ir::Op& op) {
  steps::Setup setup{.threads = node.pool().threads()};
  if (ir::is_hybrid(op) && !node.context().settings.default_delegates.empty())
    setup.rounding = steps::Rounding::kXnnpack;
  return setup;
}

}  // namespace

void LoweredKernel::prepare(Node& node) {
  const std::optional<ir::Op> op = lower(node);
  // The old step goes only once the new one has found the weights that it holds.
  step_ = op ? steps::compile(*op, setup_for(node, *op)) : nullptr;
  if (op) adopt(node, *op, std::move(step_));
}

void LoweredKernel::adopt(Node& node, const ir::Op& op, std::unique_ptr<steps::Step> step) {
  step_ = std::move(step);
  node.request_scratch(step_->scratch_bytes());
  inputs_.clear();
  for (const ir::Tensor* input : op.inputs) {
    FL_CHECK(input == nullptr || std::count(node.inputs().begin(), node.inputs().end(), input) > 0,
             "the lowered form reads a tensor that is not the node's");
    inputs_.push_back(static_cast<const Tensor*>(input));
  }
  input_data_.resize(inputs_.size());
  output_data_.resize(node.outputs().size());
}

bool LoweredKernel::reads(const Node& node, int input) const {
  if (!step_) return true;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] == node.optional_input(input) && step_->reads(i)) return true;
  }
  return false;
}

std::optional<size_t> LoweredKernel::updated_input(const Node& node, size_t output) const {
  const std::optional<size_t> input = step_ ? step_->updated_input(output) : std::nullopt;
  if (!input) return std::nullopt;
  return std::ranges::find(node.inputs(), inputs_[*input]) - node.inputs().begin();
}

void LoweredKernel::eval(Node& node) {
  for (size_t i = 0; i < inputs_.size(); ++i) input_data_[i] = inputs_[i] != nullptr ? inputs_[i]->data : nullptr;
  for (size_t i = 0; i < output_data_.size(); ++i) output_data_[i] = node.outputs()[i]->data;
  step_->run({input_data_, output_data_, node.scratch(), node.pool()});
}

ir::Op LoweredKernel::make_op(const Node& node, const ir::Attributes& attributes, std::initializer_list<int> inputs) {
  ir::Op op{attributes, {}, {node.outputs().begin(), node.outputs().end()}};
  op.inputs.reserve(inputs.size());
  for (const int input : inputs) op.inputs.push_back(input < 0 ? nullptr : node.optional_input(input));
  return op;
}

ir::Op LoweredKernel::make_op_on_all_inputs(const Node& node, const ir::Attributes& attributes) {
  return {attributes, {node.inputs().begin(), node.inputs().end()}, {node.outputs().begin(), node.outputs().end()}};
}

}  // namespace fastlite::kernels
