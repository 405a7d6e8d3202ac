#include "kernels/support/moving_kernel.h"

namespace fastlite::kernels {

std::optional<ir::Op> MovingKernel::lower(const Node& node) const {
  if (!has_whole_bytes(node.output().type)) return std::nullopt;
  return form(node);
}

void MovingKernel::prepare(Node& node) {
  LoweredKernel::prepare(node);
  if (has_step()) return;
  ir::Op op = form(node);
  unpacked_.inputs.clear();
  for (const ir::Tensor* input : op.inputs) unpacked_.inputs.push_back(static_cast<const Tensor*>(input));
  unpacked_.elements.resize(op.inputs.size() + op.outputs.size());
  unpacked_.input_data.resize(op.inputs.size());
  unpacked_.output_data.resize(op.outputs.size());

  std::vector<ir::Tensor> stand_ins;
  stand_ins.reserve(unpacked_.elements.size());
  for (auto* tensors : {&op.inputs, &op.outputs}) {
    for (const ir::Tensor*& tensor : *tensors) {
      if (tensor == nullptr) continue;
      ir::Tensor& stand_in = stand_ins.emplace_back();
      stand_in.type = unpacked_type(tensor->type);
      stand_in.shape = tensor->shape;
      tensor = &stand_in;
    }
  }
  unpacked_.step = steps::compile(op, {.threads = node.pool().threads()});
  node.request_scratch(unpacked_.step->scratch_bytes());
}

void MovingKernel::eval(Node& node) {
  if (has_step()) return LoweredKernel::eval(node);
  auto& [step, inputs, elements, input_data, output_data] = unpacked_;
  for (size_t i = 0; i < inputs.size(); ++i)
    input_data[i] = inputs[i] != nullptr ? elements[i].read(*inputs[i]) : nullptr;
  for (int i = 0; i < node.output_count(); ++i) output_data[i] = elements[inputs.size() + i].room(node.output(i));
  step->run({input_data, output_data, node.scratch(), node.pool()});
  for (int i = 0; i < node.output_count(); ++i) elements[inputs.size() + i].store(node.output(i));
}

void CopyingKernel::prepare(Node& node) {
  element_bytes_ = static_cast<int64_t>(unpacked_size(node.output().type));
  copy_ = plan(node, element_bytes_);
}

void CopyingKernel::eval(Node& node) {
  const int64_t first = start(node);
  Tensor& output = node.output();
  if (output.elements() > 0) {
    copy_.run(input_.read(node.input(source_)) + first * element_bytes_, output_.room(output), node.pool());
  }
  output_.store(output);
}

}  // namespace fastlite::kernels
