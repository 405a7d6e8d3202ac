#include <algorithm>

#include "rewrite/match.h"
#include "rewrite/passes.h"

namespace fastlite::rewrite {
namespace {

bool is_forward(const ir::Slice& slice) {
  return std::all_of(slice.stride.begin(), slice.stride.begin() + slice.size.rank(), [](int step) { return step > 0; });
}

// Whether the output has the first input's bytes.
bool moves_nothing(const Stage& stage) {
  if (stage.inputs.empty() || stage.outputs.size() != 1 || stage.input().elements() != stage.output().elements() ||
      !same_encoding(stage.input(), stage.output())) {
    return false;
  }
  if (const auto* transpose = stage.as<ir::Transpose>()) return keeps_order(*transpose, stage.input().shape);
  if (const auto* slice = stage.as<ir::Slice>()) return is_forward(*slice);
  if (const auto* resize = stage.as<ir::Resize>()) {
    // With both options, the nearest neighbour is the next one.
    return stage.input().shape == stage.output().shape && !(resize->align_corners && resize->half_pixel_centers);
  }
  return is<ir::Concat, ir::Split, ir::Pad>(&stage) || is(&stage, ir::Unary::Kind::kCast) ||
         is(&stage, ir::Unary::Kind::kConvert);
}

// Makes a stage read what the stage before it reads.
Stage& skip_writer(Graph& graph, Stage& stage, const ir::Attributes& attributes) {
  const Tensor& between = stage.input();
  Stage& merged = graph.replace({&stage}, Stage({attributes, {&graph.writer(between)->input()}, stage.outputs}));
  graph.absorb_if_unread(between, merged);
  return merged;
}

// Lets the readers of a reshape that changes nothing read its input, so that they can be fused with its writer.
void bypass(Graph& graph, const Stage& reshape) {
  if (reshape.input().shape != reshape.output().shape || !same_encoding(reshape.input(), reshape.output())) return;
  for (Stage* reader : std::vector(graph.readers(reshape.output()))) {
    if (reader->lowered() == nullptr) continue;
    ir::Op op = reader->op();
    std::ranges::replace(op.inputs, &reshape.output(), &reshape.input());
    graph.absorb_if_unread(reshape.output(), graph.replace({reader}, Stage(std::move(op))));
  }
}

}  // namespace

Stage& merge_transposes(Graph& graph, Stage& stage) {
  const auto* second = stage.as<ir::Transpose>();
  const auto* first = second != nullptr ? as<ir::Transpose>(graph.writer(stage.input())) : nullptr;
  if (first == nullptr) return stage;
  ir::Transpose both;
  for (int axis = 0; axis < stage.output().shape.rank(); ++axis) {
    both.permutation[axis] = first->permutation[second->permutation[axis]];
  }
  return skip_writer(graph, stage, both);
}

void simplify_layout(Graph& graph) {
  graph.visit([&](Stage& visited) {
    Stage* stage = &merge_transposes(graph, visited);
    if (moves_nothing(*stage))
      stage = &graph.replace({stage}, Stage({ir::Reshape{}, {&stage->input()}, stage->outputs}));
    if (is<ir::Reshape>(stage) && is<ir::Reshape>(graph.writer(stage->input()))) {
      skip_writer(graph, *stage, ir::Reshape{});
    }
  });
  graph.visit([&](Stage& stage) {
    if (is<ir::Reshape>(&stage)) bypass(graph, stage);
  });
}

}  // namespace fastlite::rewrite
