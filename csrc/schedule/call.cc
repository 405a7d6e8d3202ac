#include "schedule/call.h"

#include <utility>

namespace fastlite::schedule {
namespace {

// A join or a cut, if the parts lie one after another in the whole.
Copy copy_along(Copy::Kind kind, int axis, const ir::Tensor& whole, const Tensors& parts) {
  if (whole.shape.elements(0, axis) != 1) return {};
  Copy copy{kind};
  size_t offset = 0;
  for (const ir::Tensor* part : parts) {
    if (!same_encoding(*part, whole)) return {};
    copy.offsets.push_back(std::exchange(offset, offset + bytes_of(*part)));
  }
  return copy;
}

// A cut, if the slice is one run of bytes.
Copy copy_of(const ir::Slice& slice, const ir::Tensor& whole) {
  if (slice.size.elements() == 0) return {};
  int64_t first = 0;
  bool running = false;
  for (int axis = 0; axis < whole.shape.rank(); ++axis) {
    if (running && slice.size[axis] != whole.shape[axis]) return {};
    if (slice.size[axis] > 1 && slice.stride[axis] != 1) return {};
    running = running || slice.size[axis] > 1;
    first = first * whole.shape[axis] + slice.begin[axis];
  }
  return {Copy::Kind::kCut, {static_cast<size_t>(first) * element_size(whole.type)}};
}

}  // namespace

Copy describe_copy(const ir::Op& op) {
  if (op.outputs.empty() || element_bits(op.output().type) < 8) return {};
  if (op.as<ir::Reshape>() != nullptr) return {Copy::Kind::kCut, {0}};
  if (const auto* slice = op.as<ir::Slice>()) return copy_of(*slice, op.input());
  if (const auto* split = op.as<ir::Split>()) return copy_along(Copy::Kind::kCut, split->axis, op.input(), op.outputs);
  if (const auto* join = op.as<ir::Concat>()) return copy_along(Copy::Kind::kJoin, join->axis, op.output(), op.inputs);
  return {};
}

}  // namespace fastlite::schedule
