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

void fold_dilation(Graph& graph, Stage& conv, Stage& to_batch) {
  Stage* to_space = graph.only_reader(conv.output());
  const auto* cropped = to_space != nullptr ? to_space->as<ir::BatchToSpace>() : nullptr;
  // Hybrid convolutions quantize each batch entry on its own, so their results depend on the batching.
  const bool hybrid = conv.input().type == DType::kFloat32 && conv.input(1).type != DType::kFloat32;
  if (cropped == nullptr || hybrid || graph.only_reader(conv.input()) == nullptr ||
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

}  // namespace

void fold_into_windows(Graph& graph) {
  graph.visit([&](Stage& conv) {
    if (conv.as<ir::Conv>() == nullptr && conv.as<ir::DepthwiseConv>() == nullptr) return;
    Stage* before = graph.writer(conv.input());
    if (before == nullptr || !conv.input(1).constant || before->input().elements() == 0 ||
        !same_encoding(before->input(), conv.input())) {
      return;
    }
    if (auto padded = before->as<ir::Pad>() != nullptr ? ir::absorb_padding(before->op(), conv.op()) : std::nullopt) {
      std::vector<Stage*> covered{&conv};
      if (graph.only_reader(conv.input()) != nullptr) covered.insert(covered.begin(), before);
      graph.replace(covered, Stage(std::move(*padded)));
    } else if (before->as<ir::SpaceToBatch>() != nullptr) {
      fold_dilation(graph, conv, *before);
    }
  });
}

}  // namespace fastlite::rewrite
