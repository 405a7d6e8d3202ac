#include "kernels/recurrent/product.h"

#include <algorithm>
#include <cstring>

#include "kernels/support/checks.h"
#include "kernels/support/weighted_kernel.h"

namespace fastlite::kernels {
namespace {

const ir::Tensor* first_present(WeightList tensors) {
  const auto found = std::ranges::find_if(tensors, [](const ir::Tensor* tensor) { return tensor != nullptr; });
  return found != tensors.end() ? *found : nullptr;
}

ir::Tensor stacked(WeightList parts, const ir::Tensor& like) {
  ir::Tensor result = steps::made_up(like.type, like.shape);
  result.shape.set(0, like.shape[0] * std::ssize(parts));
  const size_t part_bytes = bytes_of(like);
  result.constant = parts.size() == 1
                        ? like.constant
                        : rearranged(parts, {}, part_bytes * parts.size(), [=](auto sources, std::byte* to) {
                            for (size_t i = 0; i < sources.size(); ++i) {
                              if (sources[i] != nullptr) std::memcpy(to + i * part_bytes, sources[i], part_bytes);
                            }
                          });
  return result;
}

// Each matrix keeps its own scale, as the scale of its channels.
Quantization channel_scales(WeightList matrices, int rows) {
  std::vector<float> scales;
  for (const ir::Tensor* matrix : matrices) {
    for (int row = 0; row < rows; ++row) {
      scales.push_back(matrix != nullptr ? matrix->quantization->scale(row) : 1);
    }
  }
  return {scales, std::vector<int32_t>(scales.size())};
}

}  // namespace

StackedProduct::StackedProduct(const Input& input, WeightList matrices, WeightList biases, int threads,
                               FloatRange clamp) {
  const ir::Tensor* like = first_present(matrices);
  if (like == nullptr) return;
  const bool real = input.like.type == DType::kFloat32;
  ir::Tensor matrix = stacked(matrices, *like);
  Quantization quantization{{1}, {like->type == DType::kUInt8 ? like->zero_point() : 0}};
  if (real && is_8bit(matrix.type)) {
    // Old converters stored signed hybrid weights under the type uint8.
    matrix.type = DType::kInt8;
    quantization = channel_scales(matrices, like->shape[0]);
  }
  if (matrix.type != DType::kFloat32) matrix.quantization = &quantization;
  const ir::Tensor* like_bias = first_present(biases);
  const ir::Tensor bias = like_bias != nullptr ? stacked(biases, *like_bias) : ir::Tensor();
  const ir::Tensor rows =
      steps::made_up(input.like.type, {input.rows, matrix.shape[1]}, real ? kNoQuantization : *input.like.quantization);
  const ir::Tensor sums = steps::made_up(real ? DType::kFloat32 : DType::kInt32, {input.rows, matrix.shape[0]});
  step_ = {{ir::FullyConnected{clamp, input.asymmetric}, {&rows, &matrix, bias.constant ? &bias : nullptr}, {&sums}},
           {.threads = threads}};
}

Buffer real_weights(const ir::Tensor* weights) {
  if (weights == nullptr) return {};
  const Constant::Bytes stored = weights->constant->bytes();
  const size_t bytes = byte_size(DType::kFloat32, weights->shape);
  if (weights->type == DType::kFloat32) return {stored.get(), bytes};
  Buffer values(bytes);
  std::transform(stored.get(), stored.get() + weights->elements(), values.as<float>(),
                 [&](std::byte value) { return weights->scale() * static_cast<int8_t>(value); });
  return values;
}

compute::GateActivation gate_activation(const Node& node) {
  using Kind = compute::GateActivation::Kind;
  const std::string_view name = node.options().enumerator("fused_activation_function");
  if (name == "TANH") return {Kind::kTanh};
  if (name == "SIGN_BIT") return {Kind::kSignBit};
  return {Kind::kClamp, fused_clamp(node)};
}

void expect_state(const Tensor& state, DType type, int64_t batch, int64_t count, std::string_view role) {
  FL_CHECK(state.source->is_variable, role, " (tensor ", state.index, ") is not a variable");
  expect_type(state, {type}, role);
  FL_CHECK(state.elements() == batch * count, role, " has shape ", state.shape, "; a batch of ", batch, " needs ",
           Shape{batch, count});
}

}  // namespace fastlite::kernels
