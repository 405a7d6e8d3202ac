#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "base/dtype.h"
#include "base/limits.h"

namespace fastlite {

// Dimensions, held inline. A Shape is always valid: every way to change one refuses a negative dimension, a rank over
// kMaxRank, and dimensions whose product (zeros aside) is past any tensor's. So compute them in 64 bits and pass them
// in.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> dims);
  explicit Shape(std::span<const int32_t> dims);
  explicit Shape(std::span<const int64_t> dims);

  int rank() const { return rank_; }
  int operator[](int axis) const { return dims_[axis]; }
  // Counts from the last axis, and is 1 beyond the first: from_end(0) is the channel count.
  int from_end(int steps) const { return steps < rank_ ? dims_[rank_ - 1 - steps] : 1; }
  const int32_t* begin() const { return dims_.data(); }
  const int32_t* end() const { return dims_.data() + rank_; }

  int64_t elements() const { return elements(0, rank_); }
  // The product over the axes [first, last).
  int64_t elements(int first, int last) const {
    int64_t product = 1;
    for (int axis = first; axis < last; ++axis) product *= dims_[axis];
    return product;
  }
  // Resolves a negative axis; throws if it is out of range.
  int axis(int64_t signed_axis) const;

  void set(int axis, int64_t size);
  void push_back(int64_t size) { insert(rank_, size); }
  void insert(int axis, int64_t size);
  void erase(int axis);
  // With leading ones up to `rank`.
  Shape padded_to(int rank) const;

  // Unused dimensions stay zero.
  bool operator==(const Shape&) const = default;

 private:
  int rank_ = 0;
  std::array<int32_t, kMaxRank> dims_{};
};

// NumPy's rule; throws if the shapes do not fit.
Shape broadcast(const Shape& a, const Shape& b);
// A dense tensor's size (0 for strings); throws past kMaxTensorBytes.
size_t byte_size(DType type, const Shape& shape);
void append_text(std::string& out, const Shape& shape);

template <typename T>
constexpr T divide_up(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}
template <typename T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace fastlite
