#include "rewrite/match.h"

#include <algorithm>

namespace fastlite::rewrite {

bool is(const Stage* stage, ir::Unary::Kind kind) {
  const auto* unary = as<ir::Unary>(stage);
  return unary != nullptr && unary->kind == kind;
}

bool is(const Stage* stage, ir::Binary::Kind kind) {
  const auto* binary = as<ir::Binary>(stage);
  return binary != nullptr && binary->kind == kind && binary->clamp == FloatRange{};
}

bool has_epilogue(const Stage& stage) {
  return std::holds_alternative<Fused>(stage.work) ||
         is<ir::Conv, ir::DepthwiseConv, ir::TransposeConv, ir::FullyConnected>(&stage);
}

const Tensor& other_input(const Stage& stage, const Tensor& tensor) {
  return stage.input(stage.inputs[0] == &tensor ? 1 : 0);
}

bool keeps_order(const ir::Transpose& transpose, const Shape& shape) {
  int previous = -1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int source = transpose.permutation[axis];
    if (shape[source] == 1) continue;
    if (source < previous) return false;
    previous = source;
  }
  return true;
}

Shape kept_shape(const Stage& reduction) {
  Shape shape = reduction.input().shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if ((reduction.as<ir::Reduce>()->axes >> axis & 1) != 0) shape.set(axis, 1);
  }
  return shape;
}

std::optional<float> float_scalar(const Tensor& tensor) {
  if (!tensor.constant || tensor.type != DType::kFloat32 || tensor.elements() != 1) return std::nullopt;
  return *reinterpret_cast<const float*>(tensor.constant->bytes().get());
}

std::optional<std::vector<float>> per_channel_floats(const Tensor& tensor, const Tensor& target) {
  if (!tensor.constant || tensor.type != DType::kFloat32 || tensor.shape.rank() > target.shape.rank())
    return std::nullopt;
  const int channels = target.shape.from_end(0);
  if (const auto scalar = float_scalar(tensor)) return std::vector<float>(channels, *scalar);
  if (tensor.elements() != channels || tensor.shape.from_end(0) != channels) return std::nullopt;
  const Constant::Bytes bytes = tensor.constant->bytes();
  const auto* values = reinterpret_cast<const float*>(bytes.get());
  return std::vector<float>(values, values + channels);
}

bool is_all(const Tensor& tensor, int32_t value) {
  if (!tensor.constant || tensor.type != DType::kInt32) return false;
  const Constant::Bytes bytes = tensor.constant->bytes();
  const auto* values = reinterpret_cast<const int32_t*>(bytes.get());
  return std::count(values, values + tensor.elements(), value) == tensor.elements();
}

bool increments(const Stage* stage, const Tensor& counter) {
  return is(stage, ir::Binary::Kind::kAdd) && is_all(other_input(*stage, counter), 1) &&
         std::ranges::count(stage->inputs, &counter) == 1;
}

const Tensor& unshaped(const Graph& graph, const Tensor& tensor) {
  const Tensor* source = &tensor;
  while (is<ir::Reshape>(graph.writer(*source))) source = &graph.writer(*source)->input();
  return *source;
}

const Tensor* leading_scalar(const Graph& graph, const Tensor& vector, int32_t rest) {
  const Stage* join = graph.writer(vector);
  const bool joined = is<ir::Concat>(join) && std::all_of(join->inputs.begin() + 1, join->inputs.end(),
                                                          [&](const Tensor* part) { return is_all(*part, rest); });
  const Tensor& first = unshaped(graph, joined ? join->input() : vector);
  return first.elements() == 1 && first.type == DType::kInt32 ? &first : nullptr;
}

}  // namespace fastlite::rewrite
