#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "bindings/bindings.h"
#include "runtime/value.h"
#include "runtime/views.h"

// Tensors to and from NumPy arrays.
namespace fastlite::bindings {

// The scalar class that tensor details report, such as numpy.float32.
py::object scalar_class(DType type);

// A value from Python as a C-contiguous array in the machine's byte order; copied only if it was not one.
class Array final : public runtime::Value {
 public:
  Array() = default;
  explicit Array(py::handle value);

  bool holds(DType type) const override;
  std::string type_name() const override;
  bool has_shape(const Shape& shape) const override;
  Shape shape() const override;
  std::span<std::byte> memory() const override;
  std::shared_ptr<const std::byte> share() const override;
  bool is_writable() const override;
  void copy_to(Tensor& tensor) const override;

 private:
  void copy_strings_to(Tensor& tensor) const;

  py::object array_;
};

// A new array. Strings become bytes objects, and packed integers take a byte each.
py::object copy_array(DType type, const Shape& shape, std::span<const std::byte> bytes);
inline py::object copy_array(const Tensor& tensor) {
  return copy_array(tensor.type, tensor.shape, {tensor.data, tensor.bytes});
}
// As `get_tensor` gives it.
py::object tensor_value(const Tensor& tensor);
template <typename T>
py::object copy_vector(DType type, std::span<const T> values) {
  return copy_array(type, Shape{static_cast<int64_t>(values.size())}, std::as_bytes(values));
}
inline py::object int32_array(std::span<const int32_t> values) { return copy_vector(DType::kInt32, values); }
template <typename Integers>
py::tuple int_tuple(const Integers& values) {
  py::list items;
  for (const int value : values) items.append(value);
  return {items};
}
// Of int32, or of float32 if any lies between integers.
inline py::object zero_point_array(const Quantization& quantization) {
  if (quantization.zero_point_fractions.empty()) return int32_array(quantization.zero_points);
  return copy_vector<float>(DType::kFloat32, quantization.real_zero_points());
}

// An array over the memory, which it keeps alive.
py::object view_array(DType type, const Shape& shape, std::shared_ptr<const std::byte> memory, bool writable);
// One that the view keeps track of.
py::object view_array(DType type, runtime::View& view);

}  // namespace fastlite::bindings
