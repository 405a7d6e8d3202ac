#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/tensor.h"
#include "steps/movement/indices.h"

namespace fastlite::kernels {

// For KernelTraits::types, where an operator only moves elements.
inline constexpr std::string_view kAnyType = "any";
// As above, without strings and packed integers.
inline constexpr std::string_view kWholeByteTypes = "any of 8 bits or more";

inline bool has_whole_bytes(DType type) { return element_bits(type) >= 8; }

// A type as wide as the elements that `Elements` gives. Throws for variants.
DType unpacked_type(DType type);
inline size_t unpacked_size(DType type) { return element_size(unpacked_type(type)); }

// A tensor's elements at a fixed width in whole bytes: its own data where that is so already, and otherwise a copy,
// with a view for each string or a byte for each packed integer.
class Elements {
 public:
  const std::byte* read(const Tensor& tensor) { return has_whole_bytes(tensor.type) ? tensor.data : unpack(tensor); }
  // Room for the elements of the tensor's shape. They reach the tensor with `store`.
  std::byte* room(Tensor& tensor) { return has_whole_bytes(tensor.type) ? tensor.data : reserve(tensor); }
  void store(Tensor& tensor) const {
    if (!has_whole_bytes(tensor.type)) pack(tensor);
  }

 private:
  const std::byte* unpack(const Tensor& tensor);
  std::byte* reserve(const Tensor& tensor);
  void pack(Tensor& tensor) const;

  Buffer unpacked_;
};

// Resizes a dynamic output. Any other must have that shape, and stays where it is, which may be the caller's memory.
void give_shape(Tensor& output, const Shape& shape);
// Into an output of int32 or int64.
template <typename Integers>
void write_integers(const Integers& values, const Tensor& output) {
  if (output.type == DType::kInt64) std::ranges::copy(values, output.as<int64_t>());
  if (output.type == DType::kInt32) {
    std::ranges::transform(values, output.as<int32_t>(), [](auto value) { return static_cast<int32_t>(value); });
  }
}
// Sets every element of a tensor to the value of another.
void fill_with(const Tensor& value, Tensor& tensor);

// Checks that the tensor holds indices or sizes, which `indices_of` can then read.
void expect_indices(const Tensor& tensor, std::string_view role);
// As above, and that it has that many of them.
void expect_indices(const Tensor& tensor, int64_t count, std::string_view role);
inline steps::Indices indices_of(const Tensor& tensor) { return {tensor.type, tensor.data, tensor.elements()}; }
// Checks that a tensor is one element of the type of another.
void expect_one_value(const Tensor& value, const Tensor& like, std::string_view role);
// The shape that a vector of sizes spells.
Shape shape_from(const Tensor& sizes, std::string_view role);
// The shape of what is found at some points of a tensor. The last axis of `points` has each one's leading indices.
Shape shape_at_points(const Tensor& points, const Shape& whole);

}  // namespace fastlite::kernels
