#include "rewrite/strided_view.h"

#include <algorithm>
#include <ranges>

#include "rewrite/match.h"

namespace fastlite::rewrite {
namespace {

int64_t dense_stride(const Shape& shape, int axis) { return shape.elements(axis + 1, shape.rank()); }

Loops merged(const Loops& loops) {
  Loops result;
  for (const Loop& loop : loops) {
    if (loop.size == 1) continue;
    if (!result.empty() && result.back().stride == loop.size * loop.stride) {
      result.back() = {result.back().size * loop.size, loop.stride};
    } else {
      result.push_back(loop);
    }
  }
  return result;
}

// `mapping` turns the offsets that `loops` give into others. Nothing if a loop straddles two of its loops unevenly.
std::optional<Loops> mapped(const Loops& loops, const Loops& mapping) {
  Loops result;
  for (Loop rest : std::views::reverse(loops)) {
    if (rest.stride == 0) {
      result.push_back(rest);
      continue;
    }
    int64_t unit = 1;
    for (const Loop& digit : std::views::reverse(mapping)) {
      const int64_t end = unit * digit.size;
      if (rest.size > 1 && rest.stride < end) {
        const int64_t size = std::min(rest.size, end / rest.stride);
        if (rest.stride % unit != 0 || end % (size * rest.stride) != 0 || rest.size % size != 0) return std::nullopt;
        result.push_back({size, rest.stride / unit * digit.stride});
        rest = {rest.size / size, rest.stride * size};
      }
      unit = end;
    }
  }
  std::ranges::reverse(result);
  return merged(result);
}

std::optional<StridedView> moved(StridedView view, const Tensor& to, const Loops& mapping) {
  for (Loops& axis : view.axes) {
    const std::optional<Loops> loops = mapped(axis, merged(mapping));
    if (!loops) return std::nullopt;
    axis = *loops;
  }
  view.passed.push_back(view.tensor);
  view.tensor = &to;
  return view;
}

// From a shape that holds whole copies of `stored` along each axis.
Loops repeating(const Shape& stored, const Shape& shape) {
  const Shape padded = stored.padded_to(shape.rank());
  Loops mapping;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    mapping.push_back({shape[axis] / padded[axis], 0});
    mapping.push_back({padded[axis], dense_stride(padded, axis)});
  }
  return mapping;
}

}  // namespace

Loops loops_over(const Shape& stored, const Shape& shape, int first, int last) {
  const Loops all = repeating(stored, shape);
  return merged({all.begin() + ptrdiff_t{2} * first, all.begin() + ptrdiff_t{2} * last});
}

std::optional<int64_t> StridedView::stride(size_t axis) const {
  if (axes[axis].size() > 1) return std::nullopt;
  return axes[axis].empty() ? 1 : axes[axis][0].stride;
}

std::optional<StridedView> StridedView::in_operand(const Tensor& source) const {
  const bool keeps_order = source.elements() == tensor->elements();
  return moved(*this, source, keeps_order ? Loops{{source.elements(), 1}} : repeating(source.shape, tensor->shape));
}

std::optional<StridedView> StridedView::before(const Graph& graph) const {
  const Stage* stage = graph.writer(*tensor);
  if (is<ir::Reshape, ir::Tile>(stage)) return in_operand(stage->input());
  if (const auto* concat = as<ir::Concat>(stage)) {
    if (std::ranges::count(stage->inputs, stage->inputs[0]) != std::ssize(stage->inputs)) return std::nullopt;
    Shape part = stage->input().shape;
    if (concat->stacks) part.insert(concat->axis, 1);
    return moved(*this, stage->input(), repeating(part, tensor->shape));
  }
  const auto* transpose = as<ir::Transpose>(stage);
  if (transpose == nullptr) return std::nullopt;
  Loops mapping;
  for (int axis = 0; axis < tensor->shape.rank(); ++axis) {
    mapping.push_back({tensor->shape[axis], dense_stride(stage->input().shape, transpose->permutation[axis])});
  }
  return moved(*this, stage->input(), mapping);
}

std::optional<StridedView> StridedView::after(const Graph& graph) const {
  const Stage* stage = graph.only_reader(*tensor);
  if (is<ir::Reshape>(stage)) return in_operand(stage->output());
  const auto* transpose = as<ir::Transpose>(stage);
  if (transpose == nullptr) return std::nullopt;
  const Shape& shape = stage->output().shape;
  Loops mapping(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    mapping[transpose->permutation[axis]] = {shape[axis], dense_stride(shape, axis)};
  }
  return moved(*this, stage->output(), mapping);
}

StridedView by_rows(const Tensor& tensor, const Shape& shape) {
  const int last = shape.rank() - 1;
  return {&tensor, {loops_over(tensor.shape, shape, 0, last), loops_over(tensor.shape, shape, last, last + 1)}, {}};
}

StridedView first_source(const Graph& graph, StridedView view) {
  for (std::optional<StridedView> next = view.before(graph); next; next = next->before(graph)) {
    if (next->stride(next->axes.size() - 1) == 1) view = *next;
  }
  return view;
}

StridedView last_destination(const Graph& graph, StridedView view) {
  for (std::optional<StridedView> next = view.after(graph); next; next = next->after(graph)) {
    if (next->stride(next->axes.size() - 1) == 1) view = *next;
  }
  return view;
}

bool align_loops(std::span<Loops> all) {
  for (size_t depth = 0; depth < all[0].size(); ++depth) {
    int64_t size = all[0][depth].size;
    for (const Loops& loops : all) size = std::min(size, loops[depth].size);
    for (Loops& loops : all) {
      const Loop loop = loops[depth];
      if (loop.size % size != 0) return false;
      if (loop.size == size) continue;
      loops[depth].size /= size;
      loops.insert(loops.begin() + static_cast<ptrdiff_t>(depth), {size, loop.stride * (loop.size / size)});
    }
  }
  return true;
}

}  // namespace fastlite::rewrite
