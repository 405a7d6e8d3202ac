#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "base/limits.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "compute/movement/copy.h"

namespace fastlite::compute {

// In elements, for a dense row-major tensor.
using Strides = std::array<int64_t, kMaxRank>;
Strides dense_strides(const Shape& shape);

// Up to two loops for each axis of a tensor, held inline.
class CopyAxes {
 public:
  CopyAxes() = default;
  CopyAxes(std::initializer_list<CopyAxis> axes) {
    for (const CopyAxis& axis : axes) push_back(axis);
  }

  void push_back(const CopyAxis& axis) { axes_[count_++] = axis; }
  void pop_back() { --count_; }
  int size() const { return count_; }
  CopyAxis& operator[](int i) { return axes_[i]; }
  const CopyAxis& operator[](int i) const { return axes_[i]; }
  CopyAxis& back() { return axes_[count_ - 1]; }
  CopyAxis* begin() { return axes_.data(); }
  CopyAxis* end() { return axes_.data() + count_; }
  const CopyAxis* begin() const { return axes_.data(); }
  const CopyAxis* end() const { return axes_.data() + count_; }

  // The same walk in the fewest loops, with its strides turned from elements into bytes.
  CopyAxes merged(size_t element_bytes) const;

 private:
  int count_ = 0;
  std::array<CopyAxis, 2 * kMaxRank> axes_;
};

// A copy from one strided layout to another, reduced to the fewest loops and the longest runs.
class StridedCopy {
 public:
  // Copies nothing.
  StridedCopy() = default;
  // The axes run from the destination's outermost to its innermost, with strides in elements.
  StridedCopy(const CopyAxes& axes, size_t element_bytes);
  // Into a dense destination: the axes' `to` is ignored.
  static StridedCopy into_dense(CopyAxes axes, size_t element_bytes);

  void run(const std::byte* from, std::byte* to) const { run_from_axis(0, from, to); }
  void run(const std::byte* from, std::byte* to, ThreadPool& pool) const {
    if (pool.threads() > 1 && bytes_ >= 2 * kBytesPerCopyTask) return run_on_threads(from, to, pool);
    run(from, to);
  }

 private:
  void run_from_axis(int axis, const std::byte* from, std::byte* to) const;
  void run_on_threads(const std::byte* from, std::byte* to, ThreadPool& pool) const;

  size_t run_ = 0;
  int64_t bytes_ = 0;
  bool transposes_ = false;
  CopyAxes axes_;  // in bytes
};

// A memcpy that shares large blocks among the threads, and allows null for no bytes.
void copy_bytes(const void* from, void* to, size_t bytes, ThreadPool& pool);

}  // namespace fastlite::compute
