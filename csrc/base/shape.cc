#include "base/shape.h"

#include <algorithm>
#include <limits>

#include "base/error.h"

namespace fastlite {
namespace {

// Two-bit elements are the smallest. A 32-bit size must also hold a copy with each element widened to 8 bytes.
constexpr int64_t kMaxElements = sizeof(size_t) == 8 ? kMaxTensorBytes * 4 : int64_t{1} << 28;

}  // namespace

Shape::Shape(std::initializer_list<int64_t> dims) : Shape(std::span<const int64_t>(dims.begin(), dims.size())) {}

Shape::Shape(std::span<const int32_t> dims) {
  for (const int32_t size : dims) push_back(size);
}

Shape::Shape(std::span<const int64_t> dims) {
  for (const int64_t size : dims) push_back(size);
}

int Shape::axis(int64_t signed_axis) const {
  FL_CHECK(signed_axis >= -rank_ && signed_axis < rank_, "axis ", signed_axis, " is out of range for shape ", *this);
  return static_cast<int>(signed_axis < 0 ? signed_axis + rank_ : signed_axis);
}

void Shape::set(int axis, int64_t size) {
  FL_CHECK(axis >= 0 && axis < rank_, "shape ", *this, " has no axis ", axis);
  FL_CHECK(size >= 0 && size <= std::numeric_limits<int32_t>::max(), "a dimension cannot be ", size);
  int64_t others = 1;
  for (int other = 0; other < rank_; ++other) others *= other == axis ? 1 : std::max(dims_[other], 1);
  int64_t total = 0;
  FL_CHECK(!__builtin_mul_overflow(others, size, &total) && total <= kMaxElements, "a tensor of ", others, " x ", size,
           " elements is past the limit of ", kMaxElements);
  dims_[axis] = static_cast<int32_t>(size);
}

void Shape::insert(int axis, int64_t size) {
  FL_CHECK(rank_ < kMaxRank, "a tensor's rank is past the limit of ", kMaxRank);
  FL_CHECK(axis >= 0 && axis <= rank_, "axis ", axis, " is out of range for shape ", *this);
  for (int moved = rank_++; moved > axis; --moved) dims_[moved] = dims_[moved - 1];
  set(axis, size);
}

void Shape::erase(int axis) {
  FL_CHECK(axis >= 0 && axis < rank_, "shape ", *this, " has no axis ", axis);
  for (int moved = axis + 1; moved < rank_; ++moved) dims_[moved - 1] = dims_[moved];
  dims_[--rank_] = 0;
}

Shape Shape::padded_to(int rank) const {
  Shape padded = *this;
  while (padded.rank() < rank) padded.insert(0, 1);
  return padded;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a == b) return a;
  Shape result;
  for (int steps = std::max(a.rank(), b.rank()) - 1; steps >= 0; --steps) {
    const int left = a.from_end(steps);
    const int right = b.from_end(steps);
    FL_CHECK(left == right || left == 1 || right == 1, "shapes ", a, " and ", b, " cannot be broadcast together: axis ",
             result.rank(), " has sizes ", left, " and ", right);
    result.push_back(left == 1 ? right : left);
  }
  return result;
}

size_t byte_size(DType type, const Shape& shape) {
  const int64_t bytes = divide_up(shape.elements() * element_bits(type), 8);
  FL_CHECK(bytes <= kMaxTensorBytes, "a ", type, " tensor of shape ", shape, " is past the limit of ", kMaxTensorBytes,
           " bytes");
  return static_cast<size_t>(bytes);
}

void append_text(std::string& out, const Shape& shape) {
  out += '[';
  for (int axis = 0; axis < shape.rank(); ++axis) out += text(axis > 0 ? ", " : "", shape[axis]);
  out += ']';
}

}  // namespace fastlite
