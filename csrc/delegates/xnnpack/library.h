#pragma once

#include <xnnpack.h>

#include <array>
#include <memory>
#include <string>

#include "ir/clamp.h"

// XNNPACK's C interface in this project's terms.
namespace fastlite::xnnpack {

// Throws Error on a CPU that XNNPACK cannot use.
void initialize();
// Throws Error, or std::bad_alloc.
void check(xnn_status status);

struct Operator {
  operator xnn_operator_t() const { return handle.get(); }

  std::shared_ptr<void> backing;  // what XNNPACK points into: the packed weights
  std::unique_ptr<xnn_operator, decltype(&xnn_delete_operator)> handle{nullptr, xnn_delete_operator};
};

// Calls an xnn_create_* function whose last parameter is the result.
template <typename Create, typename... Arguments>
Operator create(Create function, Arguments... arguments) {
  xnn_operator_t handle = nullptr;
  check(function(arguments..., &handle));
  return {nullptr, {handle, xnn_delete_operator}};
}

using Dims = std::array<size_t, XNN_MAX_TENSOR_DIMS>;
Dims dims(const Shape& shape);
Dims dims(const ir::PerAxis& values);

xnn_datatype datatype(const ir::Tensor& tensor);
xnn_quantization_params quantization(const ir::Tensor& tensor);

// Each returns why XNNPACK cannot take its arguments, or an empty string.

// float32, or int8 or uint8 with one scale.
std::string decline_activation(const ir::Tensor& tensor);
// The first `inputs` inputs and the outputs are such activations, all of one type.
std::string decline_activations(const ir::Op& op, size_t inputs = 1);
// As above, and quantized alike, so that bytes can be copied from one to another.
std::string decline_requantization(const ir::Op& op, size_t inputs = 1);
std::string decline_clamp(const ir::Tensor& output, const FloatRange& clamp);
// XNNPACK's fixed-point multipliers hold a ratio of scales in [2^lowest, 2^highest).
std::string decline_ratio(float ratio, int lowest, int highest);

}  // namespace fastlite::xnnpack
