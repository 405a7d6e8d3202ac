#include "kernels/support/weight_checks.h"

#include <algorithm>
#include <cmath>

#include "kernels/support/checks.h"

namespace fastlite::kernels {
namespace {

using enum DType;

void expect_weight_scales(const Tensor& weights, int channel_axis, bool hybrid) {
  expect_known_scheme(weights, "the weight tensor");
  const Quantization& quantization = *weights.quantization;
  const auto count = static_cast<int64_t>(quantization.scales.size());
  if (quantization.block_size > 0) {
    FL_CHECK(hybrid && weights.shape.rank() == 2 && channel_axis == 0,
             "only the weights of a fully connected layer with a float32 input can be quantized by blocks");
    FL_CHECK(weights.shape[1] % quantization.block_size == 0 && count == weights.elements() / quantization.block_size,
             "weights of shape ", weights.shape, " cannot have ", count, " blocks of ", quantization.block_size);
  } else {
    FL_CHECK(count == 1 || count == weights.shape[channel_axis], "the weights have ", count,
             " quantization scales; expected 1, or ", weights.shape[channel_axis], " for their output channels");
    FL_CHECK(count == 1 || quantization.axis == channel_axis, "the weights are quantized along axis ",
             quantization.axis, "; expected ", channel_axis, ", their output channels");
  }
  for (const float scale : quantization.scales) {
    FL_CHECK(std::isfinite(scale) && scale >= 0, "the weights have the quantization scale ", scale);
  }
  if (hybrid || count == 0) return;
  const int32_t zero_point = weights.zero_point();
  FL_CHECK(std::ranges::count(quantization.zero_points, zero_point) == count,
           "the weights' channels have different zero points, which is not supported");
  const int32_t lowest = weights.type == kUInt8 ? 0 : -(1 << (element_bits(weights.type) - 1));
  FL_CHECK(zero_point >= lowest && zero_point < lowest + (1 << element_bits(weights.type)),
           "the weights have the zero point ", zero_point, ", which ", weights.type, " cannot hold");
}

}  // namespace

void expect_weighted(const WeightedTensors& tensors, int channel_axis) {
  const auto& [input, weights, given_bias, output, allows_float16] = tensors;
  const Tensor* bias = given_bias != nullptr && given_bias->elements() > 0 ? given_bias : nullptr;
  const bool half = input.type == kFloat16 && allows_float16;
  if (!half) expect_type(input, {kFloat32, kInt8, kUInt8, kInt16}, "the input");
  FL_CHECK(bias == nullptr || bias->elements() == weights.shape[channel_axis], "the bias has shape ", bias->shape,
           "; expected ", weights.shape[channel_axis], " elements, one for each output channel");
  if (input.type == kFloat32 || half) {
    if (half) expect_same_type(input, weights);
    expect_type(weights, {kFloat32, kFloat16, kBFloat16, kInt8, kUInt8, kInt4, kInt2}, "the weight tensor");
    expect_type(output, {input.type}, "the output");
    if (bias != nullptr) expect_type(*bias, {kFloat32, kFloat16, kBFloat16}, "the bias");
    if (element_bits(weights.type) <= 8) expect_weight_scales(weights, channel_axis, true);
    return;
  }
  if (input.type == kInt16) {
    expect_type(weights, {kInt8, kInt4, kInt2, kInt16}, "the weight tensor");
  } else {
    expect_type(weights, {kInt8, kUInt8, kInt4, kInt2}, "the weight tensor");
  }
  expect_type(output, {kInt8, kUInt8, kInt16, kInt32}, "the output");
  if (bias != nullptr) expect_type(*bias, {kInt32, kInt64}, "the bias");
  if (output.type == kInt32) return;
  expect_quantized(input, "the input");
  expect_quantized(output, "the output");
  expect_weight_scales(weights, channel_axis, false);
}

std::array<Sliding, 2> slide_filter(const Node& node) {
  const model::Options& options = node.options();
  const auto along = [&](int axis, std::string_view stride, std::string_view dilation) {
    return slide(node.input(0).shape[axis], node.input(1).shape[axis], options.integer(stride),
                 options.integer(dilation), options.enumerator("padding") == "SAME");
  };
  return {along(1, "stride_h", "dilation_h_factor"), along(2, "stride_w", "dilation_w_factor")};
}

int bias_input(const Node& node, int input) {
  const Tensor* bias = node.optional_input(input);
  return bias != nullptr && bias->elements() > 0 ? input : -1;
}

}  // namespace fastlite::kernels
