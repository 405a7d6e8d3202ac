#include "compute/movement/strided_copy.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace fastlite::compute {
namespace {

// Below this many elements, a vector transpose has more set-up than work.
constexpr int64_t kSmallestTranspose = 32;

}  // namespace

Strides dense_strides(const Shape& shape) {
  Strides strides{};
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

CopyAxes CopyAxes::merged(size_t element_bytes) const {
  const auto unit = static_cast<int64_t>(element_bytes);
  CopyAxes result;
  for (const CopyAxis& given : *this) {
    if (given.size == 1) continue;
    const CopyAxis axis{given.size, given.from * unit, given.to * unit};
    if (result.size() > 0 && result.back().from == axis.from * axis.size && result.back().to == axis.to * axis.size) {
      result.back() = {result.back().size * axis.size, axis.from, axis.to};
    } else {
      result.push_back(axis);
    }
  }
  return result;
}

StridedCopy::StridedCopy(const CopyAxes& axes, size_t element_bytes) : axes_(axes.merged(element_bytes)) {
  auto run = static_cast<int64_t>(element_bytes);
  bytes_ = run;
  for (const CopyAxis& axis : axes_) bytes_ *= axis.size;
  if (bytes_ == 0) {
    axes_ = {};
    return;
  }
  if (axes_.size() > 0 && axes_.back().from == run && axes_.back().to == run) {
    run *= axes_.back().size;
    axes_.pop_back();
  }
  run_ = static_cast<size_t>(run);

  // Where one axis is dense in the source and another in the destination, those two make the plane.
  if (axes_.size() < 2 || run > 8 || !std::has_single_bit(run_) || axes_.back().to != run) return;
  CopyAxis* const last = axes_.end() - 1;
  CopyAxis* const dense = std::find_if(axes_.begin(), last, [&](const CopyAxis& axis) { return axis.from == run; });
  if (last->from == 0 && last->size >= kLongRow) return;
  if (dense == last || dense->size * last->size < kSmallestTranspose) return;
  std::rotate(dense, dense + 1, last);
  transposes_ = true;
}

StridedCopy StridedCopy::into_dense(CopyAxes axes, size_t element_bytes) {
  int64_t stride = 1;
  for (int i = axes.size() - 1; i >= 0; --i) {
    axes[i].to = stride;
    stride *= axes[i].size;
  }
  return {axes, element_bytes};
}

void StridedCopy::run_from_axis(int axis, const std::byte* from, std::byte* to) const {
  switch (axes_.size() - axis) {
    case 0:
      if (run_ > 0) std::memcpy(to, from, run_);
      return;
    case 1:
      return copy_runs(from, to, axes_[axis], run_);
    case 2:
      return (transposes_ ? transpose_plane : copy_plane)(from, to, axes_[axis], axes_[axis + 1], run_);
    default:
      const CopyAxis loop = axes_[axis];
      for (int64_t i = 0; i < loop.size; ++i) run_from_axis(axis + 1, from + i * loop.from, to + i * loop.to);
  }
}

void StridedCopy::run_on_threads(const std::byte* from, std::byte* to, ThreadPool& pool) const {
  if (axes_.size() == 0) return copy_bytes(from, to, run_, pool);
  // The outermost axis that shares out evenly, or else the longest.
  const int64_t enough = 8 * pool.threads();
  const auto evenness = [&](const CopyAxis& axis) { return std::min(axis.size, enough); };
  const auto shared = static_cast<int>(std::ranges::max_element(axes_, {}, evenness) - axes_.begin());
  const CopyAxis axis = axes_[shared];
  pool.split(axis.size, divide_up(kBytesPerCopyTask, bytes_ / axis.size), [&](int64_t begin, int64_t end, int) {
    StridedCopy part = *this;
    part.axes_[shared].size = end - begin;
    part.run(from + begin * axis.from, to + begin * axis.to);
  });
}

void copy_bytes(const void* from, void* to, size_t bytes, ThreadPool& pool) {
  pool.split(static_cast<int64_t>(bytes), 2 * kBytesPerCopyTask, [&](int64_t begin, int64_t end, int) {
    std::memcpy(static_cast<std::byte*>(to) + begin, static_cast<const std::byte*>(from) + begin, end - begin);
  });
}

}  // namespace fastlite::compute
