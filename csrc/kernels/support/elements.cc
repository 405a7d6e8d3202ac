#include "kernels/support/elements.h"

#include <memory>

#include "base/error.h"
#include "compute/conversion/convert.h"
#include "compute/movement/copy.h"
#include "kernels/support/checks.h"

namespace fastlite::kernels {

DType unpacked_type(DType type) {
  if (has_whole_bytes(type)) return type;
  FL_CHECK(type != DType::kVariant, "type ", type, " is not supported");
  static_assert(sizeof(std::string_view) == 16 || sizeof(std::string_view) == 8);
  if (type == DType::kString) return sizeof(std::string_view) == 16 ? DType::kComplex128 : DType::kUInt64;
  return DType::kUInt8;
}

std::byte* Elements::reserve(const Tensor& tensor) {
  const size_t bytes = byte_size(unpacked_type(tensor.type), tensor.shape);
  if (bytes > unpacked_.size()) unpacked_ = Buffer(bytes);
  return unpacked_.data();
}

const std::byte* Elements::unpack(const Tensor& tensor) {
  std::byte* const out = reserve(tensor);
  if (tensor.type == DType::kString) {
    const std::vector<std::string_view> strings = tensor.strings();
    std::uninitialized_copy(strings.begin(), strings.end(), unpacked_.as<std::string_view>());
  } else {
    compute::unpack_bits(tensor.type, tensor.as<uint8_t>(), unpacked_.as<int8_t>(), tensor.elements());
  }
  return out;
}

void Elements::pack(Tensor& tensor) const {
  const auto count = static_cast<size_t>(tensor.elements());
  if (tensor.type == DType::kString) {
    tensor.assign_strings(Shape(tensor.shape), {unpacked_.as<std::string_view>(), count});
  } else {
    compute::pack_bits(tensor.type, unpacked_.as<int8_t>(), tensor.as<uint8_t>(), count);
  }
}

void give_shape(Tensor& output, const Shape& shape) {
  output.storage == Storage::kDynamic ? output.resize(shape) : expect_shape(output, shape, "the output");
}

void fill_with(const Tensor& value, Tensor& tensor) {
  compute::fill({value.data, element_size(value.type)}, tensor.data, bytes_of(tensor));
}

void expect_indices(const Tensor& tensor, std::string_view role) {
  expect_type(tensor, {DType::kInt32, DType::kInt64, DType::kInt16}, role);
}

void expect_indices(const Tensor& tensor, int64_t count, std::string_view role) {
  expect_indices(tensor, role);
  FL_CHECK(tensor.elements() == count, role, " has shape ", tensor.shape, "; expected ", count,
           count == 1 ? " value" : " values");
}

void expect_one_value(const Tensor& value, const Tensor& like, std::string_view role) {
  expect_same_type(value, like);
  FL_CHECK(value.elements() == 1, role, " has shape ", value.shape, "; expected one value");
}

Shape shape_from(const Tensor& sizes, std::string_view role) {
  expect_indices(sizes, role);
  expect_rank(sizes, 0, 1, role);
  const steps::Indices values = indices_of(sizes);
  Shape shape;
  for (int64_t i = 0; i < values.size(); ++i) shape.push_back(values[i]);
  return shape;
}

Shape shape_at_points(const Tensor& points, const Shape& whole) {
  expect_indices(points, "the index tensor");
  FL_CHECK(points.shape.rank() > 0 && points.shape.from_end(0) <= whole.rank(), "indices of shape ", points.shape,
           " cannot point into shape ", whole);
  Shape shape = points.shape;
  shape.erase(shape.rank() - 1);
  for (int axis = points.shape.from_end(0); axis < whole.rank(); ++axis) shape.push_back(whole[axis]);
  return shape;
}

}  // namespace fastlite::kernels
