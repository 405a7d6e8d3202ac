#include "kernels/support/checks.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "model/quantization.h"

namespace fastlite::kernels {

void expect_type(const Tensor& tensor, std::initializer_list<DType> allowed, std::string_view role) {
  if (std::ranges::find(allowed, tensor.type) != allowed.end()) return;
  std::string names;
  for (const DType type : allowed) names += text(names.empty() ? "" : ", ", type);
  fail(role, " has type ", tensor.type, "; expected ", allowed.size() > 1 ? "one of " : "", names);
}

void expect_same_type(const Tensor& a, const Tensor& b) {
  FL_CHECK(a.type == b.type, "tensors ", a.index, " and ", b.index, " must have the same type, but have ", a.type,
           " and ", b.type);
}

void expect_rank(const Tensor& tensor, int rank, std::string_view role) {
  FL_CHECK(tensor.shape.rank() == rank, role, " has shape ", tensor.shape, "; expected rank ", rank);
}

void expect_rank(const Tensor& tensor, int lowest, int highest, std::string_view role) {
  FL_CHECK(tensor.shape.rank() >= lowest && tensor.shape.rank() <= highest, role, " has shape ", tensor.shape,
           "; expected a rank from ", lowest, " to ", highest);
}

void expect_shape(const Tensor& tensor, const Shape& shape, std::string_view role) {
  FL_CHECK(tensor.shape == shape, role, " has shape ", tensor.shape, "; expected ", shape);
}

void expect_known_scheme(const Tensor& tensor, std::string_view role) {
  FL_CHECK(tensor.quantization->axis != model::kSeveralAxes, role,
           " has MultiAxisQuantization, which is not supported");
}

void expect_quantized(const Tensor& tensor, std::string_view role) {
  expect_known_scheme(tensor, role);
  FL_CHECK(tensor.quantization->per_tensor(), role, " has ", tensor.quantization->scales.size(),
           " quantization scales; expected one");
  FL_CHECK(std::isfinite(tensor.scale()) && tensor.scale() > 0, role, " has the quantization scale ", tensor.scale());
  const int64_t levels = int64_t{1} << std::min(element_bits(tensor.type), 32);
  const int64_t lowest = is_one_of(tensor.type, DType::kUInt4, DType::kUInt8, DType::kUInt16) ? 0 : -levels / 2;
  FL_CHECK(tensor.zero_point() >= lowest && tensor.zero_point() < lowest + levels, role, " has the zero point ",
           tensor.zero_point(), ", which ", tensor.type, " cannot hold");
}

FloatRange fused_clamp(const Node& node) {
  const std::string_view activation = node.options().enumerator("fused_activation_function");
  if (activation == "RELU") return {.min = 0};
  if (activation == "RELU6") return {0, 6};
  if (activation == "RELU_N1_TO_1") return {-1, 1};
  FL_CHECK(activation == "NONE", "the fused activation ", activation, " is not supported");
  return {};
}

Sliding slide(int inputs, int64_t size, int64_t stride, int64_t dilation, bool same_padding) {
  // Leaves room to add an input position to a window's extent in 32 bits.
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max() / 4;
  const auto fits = [](int64_t value) { return value > 0 && value <= kLargest; };
  FL_CHECK(fits(size) && fits(stride) && fits(dilation) && fits(size * dilation) && inputs <= kLargest,
           "a window of size ", size, ", stride ", stride, " and dilation ", dilation, " cannot slide over ", inputs,
           " elements");
  const int64_t extent = (size - 1) * dilation + 1;
  const int64_t outputs = same_padding ? divide_up<int64_t>(inputs, stride) : (inputs + stride - extent) / stride;
  FL_CHECK(outputs >= 0, "a window of ", extent, " elements does not fit in an input of ", inputs);
  const int64_t padding = same_padding ? std::max<int64_t>((outputs - 1) * stride + extent - inputs, 0) : 0;
  const auto narrow = [](int64_t value) { return static_cast<int>(value); };
  return {{narrow(size), narrow(stride), narrow(dilation), narrow(padding / 2), narrow(padding - padding / 2)},
          inputs,
          narrow(outputs)};
}

}  // namespace fastlite::kernels
