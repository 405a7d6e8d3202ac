#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "rewrite/graph.h"

// Lets a step that takes strides read and write through the operators that only rearrange or repeat elements.
namespace fastlite::rewrite {

struct Loop {
  int64_t size = 1;
  int64_t stride = 0;  // in elements
};
// Nested loops, the outermost first, that give an offset for each index along one axis of a view.
using Loops = std::vector<Loop>;

// The axes [first, last) of `shape` as one, over a tensor of shape `stored` that is broadcast to it.
Loops loops_over(const Shape& stored, const Shape& shape, int first, int last);

struct StridedView {
  const Tensor* tensor = nullptr;
  std::vector<Loops> axes;
  Tensors passed;  // what it has been moved from, in that order

  // Nothing if the axis takes several loops. An axis of one element counts as contiguous.
  std::optional<int64_t> stride(size_t axis) const;
  // The same elements in `source`, which is broadcast to the tensor, or has its elements in their order.
  std::optional<StridedView> in_operand(const Tensor& source) const;
  // The same elements before the stage that writes the tensor, if that only moves them.
  std::optional<StridedView> before(const Graph& graph) const;
  // The same elements after the one stage that reads the tensor, if that is a reshape or a transpose.
  std::optional<StridedView> after(const Graph& graph) const;
};

// A tensor that is broadcast to a shape, with an axis for its rows and one along them.
StridedView by_rows(const Tensor& tensor, const Shape& shape);

// The farthest views before and after this one whose last axis is contiguous, which it must be here.
StridedView first_source(const Graph& graph, StridedView view);
StridedView last_destination(const Graph& graph, StridedView view);

// Cuts loops until all have the same sizes. False if they cannot.
bool align_loops(std::span<Loops> all);

}  // namespace fastlite::rewrite
