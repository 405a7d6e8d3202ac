#include <utility>
#include <vector>

#include "ir/padding.h"
#include "rewrite/match.h"
#include "rewrite/passes.h"

namespace fastlite::rewrite {
namespace {

bool dilate(Window& window, ir::SpatialBlocks::Axis padded, ir::SpatialBlocks::Axis cropped) {
  if (padded.block != cropped.block || window != Window{.size = window.size}) return false;
  window.dilation = padded.block;
  window.before = padded.before - cropped.before;
  window.after = padded.after - cropped.after;
  return std::min(window.before, window.after) >= 0 && std::max(window.before, window.after) < window.extent();
}

// Hybrid convolutions quantize each batch entry on its own, so their results depend on the batching.
bool is_hybrid(const Stage& conv) {
  return conv.input().type == DType::kFloat32 && conv.input(1).type != DType::kFloat32;
}

void fold_dilation(Graph& graph, Stage& conv, Stage& to_batch) {
  Stage* to_space = graph.only_reader(conv.output());
  const auto* cropped = as<ir::BatchToSpace>(to_space);
  if (cropped == nullptr || is_hybrid(conv) || graph.only_reader(conv.input()) == nullptr ||
      !same_encoding(conv.output(), to_space->output())) {
    return;
  }
  ir::Op op = conv.op();
  const auto [y, x] = windows_of(op);
  const ir::SpaceToBatch& padded = *to_batch.as<ir::SpaceToBatch>();
  if (!dilate(*y, padded.y, cropped->y) || !dilate(*x, padded.x, cropped->x)) return;
  op.inputs[0] = &to_batch.input();
  op.outputs = to_space->outputs;
  graph.replace({&to_batch, &conv, to_space}, Stage(std::move(op)));
}

// A sequence's shape as an image of one row.
Shape as_row(const Shape& sequence) { return {sequence[0], 1, sequence[1], sequence[2]}; }

bool is_row_of(const Tensor& image, const Tensor& sequence) {
  return sequence.shape.rank() == 3 && image.shape == as_row(sequence.shape) && same_encoding(image, sequence);
}

// The same for a convolution of sequences, which converters put between two reshapes.
void fold_sequence_dilation(Graph& graph, Stage& conv, Stage& to_row) {
  Stage* to_batch = graph.writer(to_row.input());
  Stage* from_row = graph.only_reader(conv.output());
  if (!is<ir::Reshape>(from_row)) return;
  Stage* to_space = graph.only_reader(from_row->output());
  const auto* padded = as<ir::SpaceToBatch>(to_batch);
  const auto* cropped = as<ir::BatchToSpace>(to_space);
  if (padded == nullptr || cropped == nullptr || is_hybrid(conv) || graph.only_reader(conv.input()) == nullptr ||
      graph.only_reader(to_row.input()) == nullptr || !is_row_of(conv.input(), to_row.input()) ||
      !is_row_of(conv.output(), from_row->output()) || to_batch->input().elements() == 0 ||
      !same_encoding(to_batch->input(), conv.input()) || !same_encoding(conv.output(), to_space->output())) {
    return;
  }
  ir::Op op = conv.op();
  const auto [y, x] = windows_of(op);
  if (*y != Window{} || !dilate(*x, padded->y, cropped->y)) return;
  const Tensor* input = op.inputs[0] = graph.make_tensor(conv.input(), as_row(to_batch->input().shape));
  const Tensor* output = op.outputs[0] = graph.make_tensor(conv.output(), as_row(to_space->output().shape));
  graph.replace({from_row, to_space}, Stage({ir::Reshape{}, {output}, to_space->outputs}));
  graph.replace({&conv}, Stage(std::move(op)));
  graph.replace({to_batch, &to_row}, Stage({ir::Reshape{}, {&to_batch->input()}, {input}}));
}

}  // namespace

void fold_into_windows(Graph& graph) {
  graph.visit([&](Stage& conv) {
    if (!is<ir::Conv, ir::DepthwiseConv>(&conv)) return;
    Stage* before = graph.writer(conv.input());
    if (before == nullptr || !conv.input(1).constant || before->input().elements() == 0 ||
        !same_encoding(before->input(), conv.input())) {
      return;
    }
    if (auto padded = is<ir::Pad>(before) ? ir::absorb_padding(before->op(), conv.op()) : std::nullopt) {
      std::vector<Stage*> covered{&conv};
      if (graph.only_reader(conv.input()) != nullptr) covered.insert(covered.begin(), before);
      graph.replace(covered, Stage(std::move(*padded)));
    } else if (is<ir::SpaceToBatch>(before)) {
      fold_dilation(graph, conv, *before);
    } else if (is<ir::Reshape>(before)) {
      fold_sequence_dilation(graph, conv, *before);
    }
  });
}

}  // namespace fastlite::rewrite
