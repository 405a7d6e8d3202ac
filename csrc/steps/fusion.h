#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "ir/op.h"
#include "steps/step.h"

// What a convolution or a matrix product can do on its way, in place of neighbouring operators.
namespace fastlite::steps {

// Maps each stored byte of an 8-bit tensor (as unsigned) to the stored byte of another.
using ByteTable = std::array<uint8_t, 256>;

// Applied to the operator's own result (after its bias and clamp, rounded to its output tensor), in this order.
struct Fusion {
  std::optional<ByteTable> table;  // 8-bit, and never with a residual

  // Added, then clamped; it is argument 3. It has the output's pixels. A float32 one may have fewer channels: the rest
  // add zero. For 8-bit tensors the result has the quantization of `sum`.
  const ir::Tensor* residual = nullptr;
  const ir::Tensor* sum = nullptr;
  FloatRange sum_clamp;

  std::vector<float> slopes;  // float32: a PReLU's, one for each channel
};

// As `compile`, with Rounding::kXnnpack. The first is for a Conv, a TransposeConv or a FullyConnected.
std::unique_ptr<Step> compile_dense(const ir::Op& op, const Setup& setup, const Fusion& fusion);
std::unique_ptr<Step> compile_depthwise_conv(const ir::Op& op, const Setup& setup, const Fusion& fusion);

}  // namespace fastlite::steps
