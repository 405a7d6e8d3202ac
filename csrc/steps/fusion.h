#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "compute/epilogue.h"
#include "ir/op.h"
#include "steps/step.h"

// What a convolution or a matrix product can do on its way, in place of neighbouring operators.
namespace fastlite::steps {

// Maps each stored byte of an 8-bit tensor (as unsigned) to the stored byte of another.
using ByteTable = std::array<uint8_t, 256>;

struct Activation {
  using Kind = compute::Activation::Kind;  // kNone, kPRelu, kHardSwish, kSilu, kGelu, kGeluTanh, kLogistic or kTanh
  Kind kind = Kind::kNone;
  std::vector<float> slopes;  // kPRelu: one for each channel
};

// Applied to the operator's own result (after its bias and clamp, rounded to its output tensor), in this order.
struct Fusion {
  Activation activation;           // float32
  std::optional<ByteTable> table;  // 8-bit; the result has the type and quantization of `looked_up`
  const ir::Tensor* looked_up = nullptr;

  // Added, then clamped; it is argument 3. It has the output's pixels. A float32 one may have fewer channels: the rest
  // add zero. For 8-bit tensors the result has the quantization of `sum`.
  const ir::Tensor* residual = nullptr;
  const ir::Tensor* sum = nullptr;
  ir::Clamp sum_clamp;
  Activation sum_activation;  // float32

  // Elements from one pixel to the next, where the tensor is a range of a wider one's channels; 0 where it is dense.
  int input_pitch = 0;
  int output_pitch = 0;
  int residual_pitch = 0;
};

// As `compile`, with Rounding::kFloat.
std::unique_ptr<Step> compile_conv(const ir::Op& op, const Setup& setup, const Fusion& fusion);
std::unique_ptr<Step> compile_transpose_conv(const ir::Op& op, const Setup& setup, const Fusion& fusion);
std::unique_ptr<Step> compile_fully_connected(const ir::Op& op, const Setup& setup, const Fusion& fusion);
std::unique_ptr<Step> compile_depthwise_conv(const ir::Op& op, const Setup& setup, const Fusion& fusion);

}  // namespace fastlite::steps
