#include "kernels/support/weight_checks.h"

#include <cmath>

#include "kernels/support/checks.h"
#include "steps/general/decoder.h"

namespace fastlite::kernels {
namespace {

using enum DType;

void expect_weight_scales(const Tensor& weights, int channel_axis, bool hybrid) {
  expect_known_scheme(weights, "the weight tensor");
  const Quantization& quantization = *weights.quantization;
  const auto count = static_cast<int64_t>(quantization.scales.size());
  if (quantization.block_size > 0) {
    FL_CHECK(count * quantization.block_size == weights.elements(), "weights of shape ", weights.shape, " cannot have ",
             count, " blocks of ", quantization.block_size);
  } else {
    FL_CHECK(count == 1 || count == weights.shape[channel_axis], "the weights have ", count,
             " quantization scales; expected 1, or ", weights.shape[channel_axis], " for their output channels");
    FL_CHECK(count == 1 || quantization.axis == channel_axis, "the weights are quantized along axis ",
             quantization.axis, "; expected ", channel_axis, ", their output channels");
  }
  for (const float scale : quantization.scales) {
    // Some quantizers give a block the sign of its largest value.
    FL_CHECK(std::isfinite(scale) && (scale >= 0 || quantization.block_size > 0),
             "the weights have the quantization scale ", scale);
  }
  if (hybrid || quantization.block_size > 0) return;
  const int32_t lowest = is_one_of(weights.type, kUInt8, kUInt4) ? 0 : -(1 << (element_bits(weights.type) - 1));
  for (const int32_t zero_point : quantization.zero_points) {
    FL_CHECK(zero_point >= lowest && zero_point < lowest + (1 << element_bits(weights.type)),
             "the weights have the zero point ", zero_point, ", which ", weights.type, " cannot hold");
  }
}

// Sums of blocks have no one scale for the bias and the output to share.
void expect_own_scales(const Tensor* bias, const Tensor& output) {
  expect_type(output, {kInt8, kUInt8, kInt16}, "with weights in blocks, the output");
  if (bias == nullptr) return;
  const Quantization& quantization = *bias->quantization;
  FL_CHECK(quantization.per_tensor() || std::ssize(quantization.scales) == bias->elements(), "the bias has ",
           quantization.scales.size(), " quantization scales; with weights in blocks it needs 1 or ", bias->elements());
  FL_CHECK(!steps::has_zero_points(quantization), "the bias has a zero point other than 0");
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
    expect_type(weights, {kFloat32, kFloat16, kBFloat16, kInt8, kUInt8, kInt4, kUInt4, kInt2, kInt16},
                "the weight tensor");
    expect_type(output, {input.type}, "the output");
    if (bias != nullptr) expect_type(*bias, {kFloat32, kFloat16, kBFloat16}, "the bias");
    if (!is_one_of(weights.type, kFloat32, kFloat16, kBFloat16)) expect_weight_scales(weights, channel_axis, true);
    return;
  }
  expect_type(weights, {kInt8, kUInt8, kInt4, kUInt4, kInt2, kInt16}, "the weight tensor");
  expect_type(output, {kInt8, kUInt8, kInt16, kInt32}, "the output");
  if (bias != nullptr) expect_type(*bias, {kInt32, kInt64}, "the bias");
  if (weights.quantization->block_size > 0) expect_own_scales(bias, output);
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
