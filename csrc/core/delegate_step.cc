#include "core/delegate_step.h"

#include <utility>

namespace fastlite {

DelegateStep::DelegateStep(Context& context, int index, std::string delegate, const ir::Partition& partition,
                           std::span<Tensor> tensors, std::unique_ptr<ir::Executable> executable)
    : context_(context),
      index_(index),
      delegate_(std::move(delegate)),
      nodes_(partition.nodes),
      executable_(std::move(executable)),
      input_data_(partition.inputs.size()),
      output_data_(partition.outputs.size()) {
  for (size_t i = 0; i < partition.inputs.size(); ++i) {
    Tensor& input = *inputs_.emplace_back(&tensors[partition.inputs[i]]);
    if (!input.constant) {
      moving_inputs_.push_back(i);
    } else if (executable_->reads(i)) {
      input.pin();
      input_data_[i] = input.data;
    }
  }
  for (const int output : partition.outputs) outputs_.push_back(&tensors[output]);
}

void DelegateStep::run() {
  for (const size_t i : moving_inputs_) input_data_[i] = inputs_[i]->data;
  for (size_t i = 0; i < outputs_.size(); ++i) output_data_[i] = outputs_[i]->data;
  executable_->run({input_data_, output_data_, scratch_, context_.pool, context_.profiler});
}

std::string DelegateStep::describe() const { return text("node ", index_, " (delegate ", delegate_, ")"); }

}  // namespace fastlite
