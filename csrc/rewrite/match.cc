#include "rewrite/match.h"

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

}  // namespace fastlite::rewrite
