// Converters lay a sequence along an image's one row, where bands of rows cannot cut it.

#include <algorithm>
#include <optional>
#include <utility>

#include "compute/simd/cpu.h"
#include "ir/padding.h"
#include "rewrite/match.h"
#include "rewrite/passes.h"

namespace fastlite::rewrite {
namespace {

bool is_row(const Shape& shape) {
  return shape.rank() >= 3 && shape.rank() <= 4 && shape.elements(0, shape.rank() - 2) == 1;
}
Shape as_column(const Shape& row) { return {1, row.from_end(1), 1, row.from_end(0)}; }

// Whether the tensor is a column under another shape.
bool was_column(const Graph& graph, const Tensor* tensor) {
  return tensor != nullptr && is_row(tensor->shape) && unshaped(graph, *tensor).shape == as_column(tensor->shape);
}

bool is_long_row_convolution(const Stage& stage) {
  if (!is<ir::Conv, ir::DepthwiseConv>(&stage) || !stage.input(1).constant) return false;
  ir::Op op = stage.op();
  return is_row(op.input().shape) && is_row(op.output().shape) && *windows_of(op).first == Window{} &&
         op.input().shape[2] > 1 && bytes_of(op.output()) > compute::cpu().l2_bytes / 2;
}

// The attributes for a column, of an operator that needs no others.
std::optional<ir::Attributes> for_column(const Stage& stage) {
  const int last = stage.output().shape.rank() - 1;
  if (const auto* split = stage.as<ir::Split>(); split != nullptr && split->axis == last && !split->unstacks) {
    return ir::Split{3};
  }
  if (const auto* pad = stage.as<ir::Pad>()) {
    const auto moved = [&](const ir::PerAxis& of) { return ir::PerAxis{0, of[last - 1], 0, of[last]}; };
    return ir::Pad{pad->kind, moved(pad->before), moved(pad->after)};
  }
  return is<ir::Unary, ir::Binary>(&stage) ? std::optional(stage.op().attributes) : std::nullopt;
}

// Runs `op` on columns in the stage's place, between reshapes. Only the first `sequences` inputs can be rows.
void stand(Graph& graph, Stage& stage, ir::Op op, size_t sequences) {
  for (const Tensor*& input : std::span(op.inputs).first(sequences)) {
    if (input != nullptr && input->shape.rank() >= 2) input = graph.reshaped(*input, as_column(input->shape), stage);
  }
  const Tensors rows = op.outputs;
  for (const Tensor*& output : op.outputs) output = graph.make_tensor(*output, as_column(output->shape));
  const Stage& upright = graph.replace({&stage}, Stage(std::move(op)));
  for (size_t i = 0; i < rows.size(); ++i) graph.add(Stage({ir::Reshape{}, {upright.outputs[i]}, {rows[i]}}), upright);
}

}  // namespace

void stand_sequences_upright(Graph& graph) {
  bool changed = false;
  graph.visit([&](Stage& stage) {
    if (is_long_row_convolution(stage)) {
      ir::Op op = stage.op();
      const auto [y, x] = windows_of(op);
      std::swap(*y, *x);
      const Shape& filter = op.input(1).shape;
      op.inputs[1] = graph.reshaped(op.input(1), {filter[0], filter[2], 1, filter[3]}, stage);
      stand(graph, stage, std::move(op), 1);
      changed = true;
      return;
    }
    const auto follows = [&](const Tensor* input) { return was_column(graph, input); };
    const auto has_one_scale = [](const Tensor* tensor) {
      return tensor == nullptr || tensor->quantization->scales.size() <= 1;
    };
    if (!changed || stage.lowered() == nullptr || !is_row(stage.output().shape) ||
        std::ranges::none_of(stage.inputs, follows) || !std::ranges::all_of(stage.inputs, has_one_scale) ||
        !std::ranges::all_of(stage.outputs, has_one_scale)) {
      return;
    }
    if (const auto attributes = for_column(stage)) {
      stand(graph, stage, {*attributes, stage.inputs, stage.outputs}, is<ir::Pad>(&stage) ? 1 : stage.inputs.size());
    }
  });
  if (!changed) return;
  simplify_layout(graph);
  fold_into_windows(graph);
}

}  // namespace fastlite::rewrite
