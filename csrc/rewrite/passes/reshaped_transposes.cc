// Exports from PyTorch go between images and sequences of tokens by a transpose, a reshape and another transpose. On
// axes that are fine enough for both shapes, those are one transpose, and often none.

#include <algorithm>
#include <optional>

#include "rewrite/match.h"
#include "rewrite/passes.h"
#include "rewrite/strided_view.h"

namespace fastlite::rewrite {
namespace {

bool merge(Graph& graph, Stage& second) {
  std::optional<StridedView> view = StridedView{&second.output(), {{{second.output().elements(), 1}}}, {}};
  do {
    view = view->before(graph);
  } while (view && is<ir::Reshape>(graph.writer(*view->tensor)));
  if (!view || !is<ir::Transpose>(graph.writer(*view->tensor))) return false;
  view = view->before(graph);
  if (!view || view->axes[0].size() > kMaxRank) return false;

  // Each loop is an axis of the output. In the input they lie in the order of their strides.
  const Loops& loops = view->axes[0];
  Shape from = Shape{}.padded_to(static_cast<int>(loops.size()));
  Shape to;
  ir::Transpose both;
  for (int axis = 0; axis < from.rank(); ++axis) {
    const auto is_outer = [&](const Loop& other) { return other.stride > loops[axis].stride; };
    both.permutation[axis] = static_cast<int32_t>(std::ranges::count_if(loops, is_outer));
    from.set(both.permutation[axis], loops[axis].size);
    to.push_back(loops[axis].size);
  }

  const Tensor* fine_input = graph.make_tensor(*view->tensor, from);
  const Tensor* fine_output = graph.make_tensor(*view->tensor, to);
  Stage& merged = graph.replace({&second}, Stage({both, {fine_input}, {fine_output}}));
  graph.add(Stage({ir::Reshape{}, {view->tensor}, {fine_input}}), merged);
  graph.add(Stage({ir::Reshape{}, {fine_output}, second.outputs}), merged);
  for (const Tensor* tensor : view->passed) graph.absorb_if_unread(*tensor, merged);
  return true;
}

}  // namespace

void merge_reshaped_transposes(Graph& graph) {
  bool changed = false;
  graph.visit([&](Stage& stage) {
    if (is<ir::Transpose>(&stage) && stage.input().elements() > 1 && element_bits(stage.input().type) >= 8) {
      changed = merge(graph, stage) || changed;
    }
  });
  if (changed) simplify_layout(graph);
}

}  // namespace fastlite::rewrite
