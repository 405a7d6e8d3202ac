#include "core/kernel.h"

#include "core/context.h"

namespace fastlite {

Node::Node(Context& context, int subgraph, int index, const model::Operator& source, std::span<Tensor> tensors)
    : context_(&context), source_(&source), subgraph_(subgraph), index_(index) {
  inputs_.reserve(source.inputs.size());
  for (const int input : source.inputs) inputs_.push_back(input == model::kAbsent ? nullptr : &tensors[input]);
  outputs_.reserve(source.outputs.size());
  for (const int output : source.outputs) outputs_.push_back(&tensors[output]);
}

ThreadPool& Node::pool() const { return context_->pool; }

void Node::expect_counts(int fewest_inputs, int most_inputs, int outputs) const {
  FL_CHECK(input_count() >= fewest_inputs && input_count() <= most_inputs, "it has ", input_count(),
           " inputs; expected ", input_count() < fewest_inputs ? fewest_inputs : most_inputs);
  FL_CHECK(output_count() == outputs, "it has ", output_count(), " outputs; expected ", outputs);
}

bool Node::require_values(std::initializer_list<int> inputs) {
  for (const int position : inputs) {
    Tensor* tensor = optional_input(position);
    if (tensor == nullptr) continue;
    if (tensor->constant) {
      tensor->pin();
    } else if (invoking_) {
      shape_operands_.push_back(position);
    } else if (tensor->elements() > 0) {
      deferred_ = true;
    }
  }
  return !deferred_;
}

void Node::missing(const char* role, int i) const { fail("its ", role, " ", i, " is missing"); }

}  // namespace fastlite
