#include "kernels/support/checks.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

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
  FL_CHECK(tensor.shape.rank() == shape.rank(), role, " has shape ", tensor.shape, "; expected ", shape);
  FL_CHECK(tensor.shape == shape, role, " has shape ", tensor.shape, "; expected ", shape,
           ", which differs along axis ", std::ranges::mismatch(tensor.shape, shape).in1 - tensor.shape.begin());
}

void expect_known_scheme(const Tensor& tensor, std::string_view role) {
  const std::string_view scheme = tensor.quantization->foreign_scheme;
  FL_CHECK(scheme.empty(), role, " has ", scheme, ", which is not supported");
}

void expect_quantized(const Tensor& tensor, std::string_view role) {
  expect_known_scheme(tensor, role);
  FL_CHECK(tensor.quantization->zero_point_fractions.empty(), role, " has a zero point that is not an integer");
  FL_CHECK(tensor.quantization->per_tensor(), role, " has ", tensor.quantization->scales.size(),
           " quantization scales; expected one");
  FL_CHECK(std::isfinite(tensor.scale()) && tensor.scale() > 0, role, " has the quantization scale ", tensor.scale());
  const int64_t levels = int64_t{1} << std::min(element_bits(tensor.type), 32);
  const int64_t lowest = is_one_of(tensor.type, DType::kUInt4, DType::kUInt8, DType::kUInt16) ? 0 : -levels / 2;
  FL_CHECK(tensor.zero_point() >= lowest && tensor.zero_point() < lowest + levels, role, " has the zero point ",
           tensor.zero_point(), ", which ", tensor.type, " cannot hold");
}

void expect_scales(const Tensor& tensor, const Shape& shape, std::string_view role) {
  const Quantization& quantization = *tensor.quantization;
  const auto count = static_cast<int64_t>(quantization.scales.size());
  expect_known_scheme(tensor, role);
  if (count <= 1 && quantization.block_size == 0) return expect_quantized(tensor, role);
  if (quantization.block_size > 0) {
    FL_CHECK(count * quantization.block_size == shape.elements(), role, " has shape ", shape, ", which is not ", count,
             " blocks of ", quantization.block_size);
  } else {
    FL_CHECK(quantization.axis >= 0 && quantization.axis < shape.rank() && shape[quantization.axis] == count, role,
             " has shape ", shape, ", but ", count, " scales for axis ", quantization.axis);
  }
}

void expect_stated_type(const Node& node, std::string_view field, const Tensor& output) {
  const model::Options& options = node.options();
  const int64_t stated = options.integer(field);
  FL_CHECK(
      stated == static_cast<int>(output.type) || stated == model::Options(options.schema(), nullptr).integer(field),
      "its ", field, " is ", options.enumerator(field), ", but tensor ", output.index, " has type ", output.type);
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
