#include "core/allocator.h"

#include "base/arena_planner.h"

namespace fastlite {
namespace {

constexpr int kNoBlock = -1;

void place_in_arena(Plan& plan) {
  std::vector<Lifetime> blocks;
  std::vector<int> block_of(plan.tensors.size(), kNoBlock);
  std::vector<size_t> scratch_blocks;
  std::vector<std::unique_ptr<PlanStep>> running;
  for (std::unique_ptr<PlanStep>& step : plan.steps) {
    if (step->is_view() && step->outputs().size() == 1 && step->outputs()[0]->storage == Storage::kNone) {
      const Tensor& input = *step->inputs()[0];
      const Tensor& output = *step->outputs()[0];
      if (block_of[input.index] != kNoBlock && input.bytes == output.bytes) {
        block_of[output.index] = block_of[input.index];
        continue;
      }
    }
    const int now = static_cast<int>(running.size());
    for (const Tensor* input : step->inputs()) {
      if (input != nullptr && block_of[input->index] != kNoBlock) blocks[block_of[input->index]].last = now;
    }
    for (const Tensor* output : step->outputs()) {
      if (output->storage != Storage::kNone) continue;
      block_of[output->index] = static_cast<int>(blocks.size());
      blocks.push_back({output->bytes, now, now});
    }
    scratch_blocks.push_back(blocks.size());
    blocks.push_back({step->scratch_bytes(), now, now});
    running.push_back(std::move(step));
  }
  plan.steps = std::move(running);

  const ArenaLayout layout = plan_arena(blocks);
  plan.arena = Buffer(layout.bytes);
  for (Tensor& tensor : plan.tensors) {
    if (block_of[tensor.index] == kNoBlock) continue;
    tensor.storage = Storage::kArena;
    tensor.data = plan.arena.data() + layout.offsets[block_of[tensor.index]];
  }
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    plan.steps[step]->set_scratch(plan.arena.data() + layout.offsets[scratch_blocks[step]]);
  }
}

}  // namespace

void assign_memory(Plan& plan) {
  place_in_arena(plan);
  for (Tensor& tensor : plan.tensors) {
    if (tensor.storage == Storage::kPersistent) plan.persistent.push_back(tensor.index);
    if (tensor.storage == Storage::kDynamic) {
      plan.dynamic = true;
      tensor.resize(tensor.shape);
    }
  }
  for (const int output : plan.graph.source().outputs) plan.tensors[output].pin();
}

}  // namespace fastlite
