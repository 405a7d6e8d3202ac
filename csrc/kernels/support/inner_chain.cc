#include "kernels/support/inner_chain.h"

#include <algorithm>

namespace fastlite::kernels {

InnerChain::Value InnerChain::constant(const Shape& shape, std::span<const float> values) {
  Value value{made_up(DType::kFloat32, shape)};
  value.tensor.constant = std::make_shared<Constant>(Buffer(values.data(), values.size_bytes()));
  return value;
}

InnerChain::Value InnerChain::scaled(const Value& a, float factor) {
  return binary(ir::Binary{ir::Binary::Kind::kMul}, a, constant({}, {&factor, 1}), a.tensor.shape);
}

InnerChain::Value InnerChain::transposed(const Value& a, std::initializer_list<int> permutation) {
  ir::Transpose transpose;
  std::ranges::copy(permutation, transpose.permutation.begin());
  Shape shape;
  for (const int axis : permutation) shape.push_back(a.tensor.shape[axis]);
  return add(transpose, {&a}, shape);
}

InnerChain::Value InnerChain::product(const Value& rows, const Value& weights, FloatRange clamp) {
  return add(ir::FullyConnected{clamp}, {&rows, &weights, nullptr}, {rows.tensor.shape[0], weights.tensor.shape[0]});
}

InnerChain::Value InnerChain::add(const ir::Attributes& attributes, std::initializer_list<const Value*> operands,
                                  const Shape& result) {
  std::vector<const ir::Tensor*> tensors;
  for (const Value* operand : operands) tensors.push_back(operand != nullptr ? &operand->tensor : nullptr);
  const auto place = [&](size_t i) {
    return i < operands.size() ? Place{operands.begin()[i]->input, operands.begin()[i]->offset} : Place{};
  };
  Value value{made_up(DType::kFloat32, result)};
  value.offset = layout_.add(value.tensor);
  links_.push_back({InnerStep(attributes, tensors, value.tensor, threads_), place(0), place(1), value.offset});
  step_scratch_bytes_ = std::max(step_scratch_bytes_, links_.back().step.scratch_bytes());
  return value;
}

void InnerChain::run(const Node& node) const {
  std::byte* const scratch = node.scratch();
  const auto data = [&](Place place) { return place.input != nullptr ? place.input->data : scratch + place.offset; };
  for (const Link& link : links_) {
    link.step.run({data(link.a), data(link.b)}, &link == &links_.back() ? node.output().data : scratch + link.result,
                  scratch + layout_.bytes(), node.pool());
  }
}

}  // namespace fastlite::kernels
