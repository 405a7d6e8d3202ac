#pragma once

#include <array>

#include "core/kernel.h"

// Checks that the operators with weights share.
namespace fastlite::kernels {

struct WeightedTensors {
  const Tensor& input;
  const Tensor& weights;
  const Tensor* bias;  // may be null
  const Tensor& output;
  bool allows_float16 = false;  // for all of them
};

// Checks that the types go together, and the quantization and the bias. `channel_axis` is the weights' axis of output
// channels. The input is float32, int8, uint8 or int16; an integer one may give any quantized output, or its sums as
// int32.
void expect_weighted(const WeightedTensors& tensors, int channel_axis);

// The y and x axes of a convolution, from its options and the shapes of inputs 0 and 1.
std::array<Sliding, 2> slide_filter(const Node& node);

// A bias without elements is no bias. Returns `input` or -1, for make_op.
int bias_input(const Node& node, int input);

}  // namespace fastlite::kernels
