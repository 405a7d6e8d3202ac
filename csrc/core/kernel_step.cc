#include "core/kernel_step.h"

#include <algorithm>
#include <typeinfo>
#include <utility>

#include "core/errors.h"

namespace fastlite {

KernelStep::KernelStep(Node node, const Registration& registration)
    : node_(std::move(node)), registration_(registration) {}

void KernelStep::call_infer() {
  node_.deferred_ = false;
  node_.dynamic_outputs_ = std::ranges::any_of(outputs(), [](const Tensor* t) { return t->type == DType::kString; });
  node_.shape_operands_.clear();
  try {
    kernel_->infer(node_);
  } catch (const Error& error) {
    if (typeid(error) != typeid(Error)) throw;
    throw ShapeError(error.what());
  }
}

void KernelStep::call_prepare() {
  node_.scratch_bytes_ = 0;
  kernel_->prepare(node_);
  for (int i = 0; i < node_.input_count(); ++i) {
    Tensor* input = node_.optional_input(i);
    if (input != nullptr && input->constant && kernel_->reads(node_, i)) input->pin();
  }
}

void KernelStep::infer() {
  kernel_ = registration_.create(node_);
  late_ =
      std::ranges::any_of(inputs(), [](const Tensor* t) { return t != nullptr && t->storage == Storage::kDynamic; });
  if (!late_) {
    call_infer();
    late_ = node_.deferred_;
  }
  for (Tensor* output : outputs()) {
    output->bytes = bytes_of(*output);
    if (!knows_shapes()) output->storage = Storage::kDynamic;
  }
}

void KernelStep::prepare() {
  if (!late_) call_prepare();
}

bool KernelStep::inference_holds() const {
  if (!inferred_) return false;
  for (size_t i = 0; i < input_shapes_.size(); ++i) {
    if (inputs()[i] != nullptr && inputs()[i]->shape != input_shapes_[i]) return false;
  }
  std::span<const std::byte> seen = operand_bytes_;
  for (const int position : node_.shape_operands_) {
    const Tensor& operand = node_.input(position);
    if (operand.bytes > seen.size() || !std::equal(operand.data, operand.data + operand.bytes, seen.begin()))
      return false;
    seen = seen.subspan(operand.bytes);
  }
  return true;
}

void KernelStep::infer_during_invoke() {
  inferred_ = false;
  node_.invoking_ = true;
  try {
    call_infer();
    for (Tensor* output : outputs()) output->resize(output->shape);
  } catch (...) {
    // A shape without memory to match must not stay readable.
    for (Tensor* output : outputs()) output->resize({0});
    throw;
  }
  call_prepare();
  if (own_scratch_.data() == nullptr || own_scratch_.size() < node_.scratch_bytes_) {
    own_scratch_ = Buffer(node_.scratch_bytes_);
  }
  node_.scratch_ = own_scratch_.data();

  input_shapes_.clear();
  for (const Tensor* input : inputs()) input_shapes_.push_back(input != nullptr ? input->shape : Shape{});
  operand_bytes_.clear();
  for (const int position : node_.shape_operands_) {
    const Tensor& operand = node_.input(position);
    operand_bytes_.insert(operand_bytes_.end(), operand.data, operand.data + operand.bytes);
  }
  inferred_ = true;
}

std::optional<size_t> KernelStep::updated_input(size_t output) const {
  return knows_shapes() ? kernel_->updated_input(node_, output) : std::nullopt;
}

void KernelStep::run(const ir::Arguments& arguments) {
  const auto place = [](Tensor* tensor, const void* data) {
    if (tensor != nullptr && tensor->storage == Storage::kArena)
      tensor->data = static_cast<std::byte*>(const_cast<void*>(data));
  };
  for (size_t i = 0; i < arguments.inputs.size(); ++i) place(inputs()[i], arguments.inputs[i]);
  for (size_t i = 0; i < arguments.outputs.size(); ++i) place(outputs()[i], arguments.outputs[i]);
  if (!late_) {
    node_.scratch_ = arguments.scratch;
  } else if (!inference_holds()) {
    infer_during_invoke();
  }
  kernel_->eval(node_);
}

}  // namespace fastlite
