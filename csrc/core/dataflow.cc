#include "core/dataflow.h"

#include "base/error.h"
#include "core/registry.h"

namespace fastlite {
namespace {

// Whether the operand may be one that nothing writes: an old RESHAPE's shape, or a workspace for a user's operator.
bool takes_placeholder(const model::Operator& op, int tensor) {
  return op.is_custom ? !kernel_registry().contains(op.name) : op.name == "RESHAPE" && op.inputs[0] != tensor;
}

void make_writable(Tensor& tensor, Storage storage) {
  tensor.constant = nullptr;
  tensor.storage = storage;
  tensor.bytes = bytes_of(tensor);
}

// Checks that each tensor is written once, before it is read.
void trace_values(Plan& plan) {
  const model::Subgraph& source = plan.graph.source();
  std::vector<bool> has_value(plan.tensors.size());
  for (const Tensor& tensor : plan.tensors) has_value[tensor.index] = tensor.storage == Storage::kPersistent;
  for (const int node : source.order) {
    const model::Operator& op = source.operators[node];
    for (const int index : op.inputs) {
      if (index == model::kAbsent || has_value[index]) continue;
      Tensor& input = plan.tensors[index];
      if (input.source->is_unwritten && takes_placeholder(op, index)) {
        make_writable(input, Storage::kPersistent);
        continue;
      }
      if (!input.constant) {
        // Files store no bytes for a constant without elements.
        FL_CHECK(input.elements() == 0, "node ", node, " (", op.name, ") reads tensor ", index, " (",
                 input.source->name, "), which has no data and is not written before it");
        input.constant = std::make_shared<Constant>(Buffer(0));
        input.storage = Storage::kConstant;
      }
      has_value[index] = true;
    }
    for (const int index : op.outputs) {
      FL_CHECK(index != model::kAbsent, "node ", node, " (", op.name, ") lacks one of its outputs");
      FL_CHECK(!has_value[index], "node ", node, " (", op.name, ") writes tensor ", index, " (",
               plan.tensors[index].source->name, "), which already has a value");
      make_writable(plan.tensors[index], Storage::kNone);
      has_value[index] = true;
    }
  }
}

}  // namespace

void classify_tensors(Plan& plan, const PlanRequest& request) {
  const model::Subgraph& source = plan.graph.source();
  for (size_t position = 0; position < source.inputs.size(); ++position) {
    Tensor& input = plan.tensors[source.inputs[position]];
    input.shape = request.input_shapes[position];
    make_writable(input, Storage::kPersistent);
  }
  for (Tensor& tensor : plan.tensors) {
    if (tensor.source->is_variable) make_writable(tensor, Storage::kPersistent);
  }
  trace_values(plan);
  for (const int index : request.dynamic) plan.tensors[index].storage = Storage::kDynamic;
  for (const int index : source.outputs) {
    if (plan.tensors[index].storage == Storage::kNone) plan.tensors[index].storage = Storage::kPersistent;
  }
}

}  // namespace fastlite
