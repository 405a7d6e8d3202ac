#include "delegates/fused/task.h"

#include <algorithm>
#include <utility>

#include "compute/elementwise/quantized.h"
#include "rewrite/match.h"
#include "steps/elementwise/map_step.h"

namespace fastlite::fused {
namespace {

std::unique_ptr<steps::Step> compile_step(const Stage& stage, const steps::Setup& setup) {
  if (stage.build) return stage.build(setup);
  const ir::Op& op = stage.op;
  if (stage.table) return steps::make_map_step(op, {compute::look_up_bytes(*stage.table)});
  if (!stage.fusion) return steps::compile(op, setup);
  if (op.as<ir::Conv>() != nullptr) return steps::compile_conv(op, setup, *stage.fusion);
  if (op.as<ir::DepthwiseConv>() != nullptr) return steps::compile_depthwise_conv(op, setup, *stage.fusion);
  if (op.as<ir::TransposeConv>() != nullptr) return steps::compile_transpose_conv(op, setup, *stage.fusion);
  return steps::compile_fully_connected(op, setup, *stage.fusion);
}

// Where each part starts, if the parts lie one after another in the whole; otherwise nothing.
std::vector<size_t> offsets_along(int axis, const Tensor& whole, const Tensors& parts) {
  if (whole.shape.elements(0, axis) != 1) return {};
  std::vector<size_t> offsets;
  size_t offset = 0;
  for (const Tensor* part : parts) {
    if (!rewrite::same_encoding(*part, whole)) return {};
    offsets.push_back(std::exchange(offset, offset + bytes_of(*part)));
  }
  return offsets;
}

// Where a slice starts, if it is one run of bytes; otherwise nothing.
std::vector<size_t> offset_of(const ir::Slice& slice, const Tensor& whole) {
  if (slice.size.elements() == 0) return {};
  int64_t first = 0;
  bool running = false;
  for (int axis = 0; axis < whole.shape.rank(); ++axis) {
    if (running && slice.size[axis] != whole.shape[axis]) return {};
    if (slice.size[axis] > 1 && slice.stride[axis] != 1) return {};
    running = running || slice.size[axis] > 1;
    first = first * whole.shape[axis] + slice.begin[axis];
  }
  return {static_cast<size_t>(first) * element_size(whole.type)};
}

void describe_copy(const Stage& stage, Task& task) {
  if (stage.outputs.empty() || element_bits(stage.output().type) < 8) return;
  if (stage.as<ir::Reshape>() != nullptr) task.offsets = {0};
  if (const auto* slice = stage.as<ir::Slice>()) task.offsets = offset_of(*slice, stage.input());
  if (const auto* split = stage.as<ir::Split>())
    task.offsets = offsets_along(split->axis, stage.input(), stage.outputs);
  const auto* concat = stage.as<ir::Concat>();
  if (concat != nullptr) task.offsets = offsets_along(concat->axis, stage.output(), stage.inputs);
  if (!task.offsets.empty()) task.copy = concat != nullptr ? Task::Copy::kJoin : Task::Copy::kCut;
}

}  // namespace

std::vector<Task> compile_stages(Graph& graph, const steps::Setup& setup) {
  std::vector<Task> tasks;
  for (const Stage* stage : graph.sorted()) {
    Task& task =
        tasks.emplace_back(Task{stage->name, stage->nodes, stage->inputs, stage->outputs, compile_step(*stage, setup)});
    std::ranges::sort(task.nodes);
    describe_copy(*stage, task);
  }
  return tasks;
}

}  // namespace fastlite::fused
