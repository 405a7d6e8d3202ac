// Exports from PyTorch go between images and sequences of tokens by a transpose, a reshape and another transpose. On
// axes that are fine enough for both shapes, those are one transpose, and often none.

#include <algorithm>
#include <optional>
#include <vector>

#include "rewrite/match.h"
#include "rewrite/passes.h"

namespace fastlite::rewrite {
namespace {

// A factor of one axis before a reshape, and of one after it.
struct Piece {
  int size;
  int before;
  int after;
  int source = 0;  // its place in the first transpose's input
};

// In the order of the elements. Nothing if an axis of one shape ends within a factor of the other's.
std::optional<std::vector<Piece>> common_pieces(const Shape& before, const Shape& after) {
  std::vector<Piece> pieces;
  int other = -1;
  int other_left = 1;
  for (int axis = 0; axis < before.rank(); ++axis) {
    for (int left = before[axis]; left > 1;) {
      while (other_left == 1) other_left = after[++other];
      const int size = std::min(left, other_left);
      if (left % size != 0 || other_left % size != 0) return std::nullopt;
      pieces.push_back({size, axis, other});
      left /= size;
      other_left /= size;
    }
  }
  return pieces;
}

bool merge(Graph& graph, Stage& second) {
  Tensors between{&second.input()};
  const Stage* first = graph.writer(second.input());
  for (; first != nullptr && first->as<ir::Reshape>() != nullptr; first = graph.writer(first->input())) {
    between.push_back(&first->input());
  }
  if (first == nullptr || first->as<ir::Transpose>() == nullptr) return false;
  std::optional<std::vector<Piece>> pieces = common_pieces(first->output().shape, second.input().shape);
  if (!pieces || pieces->size() > kMaxRank) return false;

  Shape from, to;
  for (int axis = 0; axis < first->input().shape.rank(); ++axis) {
    for (Piece& piece : *pieces) {
      if (first->as<ir::Transpose>()->permutation[piece.before] != axis) continue;
      piece.source = from.rank();
      from.push_back(piece.size);
    }
  }
  ir::Transpose both;
  for (int axis = 0; axis < second.output().shape.rank(); ++axis) {
    for (const Piece& piece : *pieces) {
      if (piece.after != second.as<ir::Transpose>()->permutation[axis]) continue;
      both.permutation[to.rank()] = piece.source;
      to.push_back(piece.size);
    }
  }

  const Tensor* fine_input = graph.make_tensor(first->input(), from);
  const Tensor* fine_output = graph.make_tensor(first->input(), to);
  Stage& merged = graph.replace({&second}, Stage({both, {fine_input}, {fine_output}}));
  graph.add(Stage({ir::Reshape{}, {&first->input()}, {fine_input}}), merged);
  graph.add(Stage({ir::Reshape{}, {fine_output}, second.outputs}), merged);
  for (const Tensor* tensor : between) graph.absorb_if_unread(*tensor, merged);
  return true;
}

}  // namespace

void merge_reshaped_transposes(Graph& graph) {
  bool changed = false;
  graph.visit([&](Stage& stage) {
    if (stage.as<ir::Transpose>() != nullptr && stage.input().elements() > 1 && element_bits(stage.input().type) >= 8) {
      changed = merge(graph, stage) || changed;
    }
  });
  if (changed) simplify_layout(graph);
}

}  // namespace fastlite::rewrite
