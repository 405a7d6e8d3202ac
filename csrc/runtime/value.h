#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/tensor.h"

namespace fastlite::runtime {

// A dense array that belongs to the calling program.
class Value {
 public:
  virtual ~Value() = default;
  // One array may hold several types: int8 also carries packed integers, for example.
  virtual bool holds(DType type) const = 0;
  virtual std::string type_name() const = 0;
  virtual bool has_shape(const Shape& shape) const = 0;
  virtual Shape shape() const = 0;
  virtual std::span<std::byte> memory() const = 0;
  // The same, kept alive.
  virtual std::shared_ptr<const std::byte> share() const = 0;
  virtual bool is_writable() const = 0;
  // The tensor has memory, and the array's type and shape.
  virtual void copy_to(Tensor& tensor) const = 0;
};

constexpr bool has_array_form(DType type) { return !is_one_of(type, DType::kResource, DType::kVariant); }
// Whether each element is a number of whole bytes, so that an array can lie over a tensor's memory.
inline bool is_viewable(DType type) { return has_array_form(type) && element_bits(type) >= 8; }

}  // namespace fastlite::runtime
