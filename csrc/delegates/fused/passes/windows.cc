#include <utility>

#include "delegates/fused/match.h"
#include "delegates/fused/passes.h"

namespace fastlite::fused {
namespace {

using Windows = std::pair<ir::Window*, ir::Window*>;

// Null unless the operator is a convolution that slides over its input.
Windows windows_of(ir::Op& op) {
  if (auto* conv = std::get_if<ir::Conv>(&op.attributes)) return {&conv->y, &conv->x};
  if (auto* conv = std::get_if<ir::DepthwiseConv>(&op.attributes)) return {&conv->y, &conv->x};
  return {};
}

bool pads_image_with_zeros(const Stage& stage) {
  const auto* pad = stage.as<ir::Pad>();
  if (pad == nullptr || pad->kind != ir::Pad::Kind::kConstant) return false;
  const bool zeros = stage.inputs.size() < 2 || stage.inputs[1] == nullptr || float_scalar(stage.input(1)) == 0.0F;
  return zeros && pad->before[0] + pad->after[0] + pad->before[3] + pad->after[3] == 0;
}

void fold_padding(Graph& graph, Stage& conv, const Stage& padding) {
  ir::Op op = conv.op;
  const auto [y, x] = windows_of(op);
  const ir::Pad& pad = *padding.as<ir::Pad>();
  for (const auto& [window, axis] : {std::pair{y, 1}, std::pair{x, 2}}) {
    window->before += pad.before[axis];
    window->after += pad.after[axis];
    // Every output must still touch the image.
    if (window->before >= window->extent() || window->after >= window->extent()) return;
  }
  op.inputs[0] = &padding.input();
  graph.absorb_if_unread(padding.output(), graph.replace({&conv}, Stage(std::move(op))));
}

bool dilate(ir::Window& window, ir::SpatialBlocks::Axis padded, ir::SpatialBlocks::Axis cropped) {
  if (padded.block != cropped.block || window != ir::Window{.size = window.size}) return false;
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
  ir::Op op = conv.op;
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
    if (pads_image_with_zeros(*before)) {
      fold_padding(graph, conv, *before);
    } else if (before->as<ir::SpaceToBatch>() != nullptr) {
      fold_dilation(graph, conv, *before);
    }
  });
}

}  // namespace fastlite::fused
