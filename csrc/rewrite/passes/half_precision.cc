#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "rewrite/match.h"
#include "rewrite/passes.h"
#include "steps/half/half.h"

namespace fastlite::rewrite {
namespace {

bool computes_in_half(const Stage& stage) {
  return (stage.lowered() != nullptr || std::holds_alternative<Fused>(stage.work)) && stage.as<ir::Pool>() == nullptr &&
         steps::suits_half_precision(stage.op());
}

// Whether it only moves or picks values, and so works in whichever type all of its tensors have.
bool passes_values_on(const Stage& stage) {
  const auto* resize = stage.as<ir::Resize>();
  return is<ir::Reshape, ir::Transpose, ir::Concat, ir::Split, ir::Slice, ir::Pad, ir::DepthToSpace, ir::SpaceToDepth,
            ir::SpaceToBatch, ir::BatchToSpace>(&stage) ||
         (resize != nullptr && resize->kind == ir::Resize::Kind::kNearest) ||
         (stage.as<ir::Pool>() != nullptr && steps::suits_half_precision(stage.op()));
}

Tensors tensors_of(const Stage& stage) {
  Tensors tensors = stage.inputs;
  tensors.insert(tensors.end(), stage.outputs.begin(), stage.outputs.end());
  std::erase(tensors, nullptr);
  return tensors;
}

// Those that the outside or a float32 stage needs as they are, and all that are moved to or from those.
std::unordered_set<const Tensor*> tensors_to_keep(Graph& graph, const std::vector<Stage*>& stages) {
  Tensors pending = graph.outputs();
  for (const Stage* stage : stages) {
    const Tensors tensors = tensors_of(*stage);
    const auto is_fixed = [&](const Tensor* tensor) {
      return tensor->type != DType::kFloat32 || graph.writer(*tensor) == nullptr;
    };
    const bool adapts =
        computes_in_half(*stage) || (passes_values_on(*stage) && std::ranges::none_of(tensors, is_fixed));
    for (const Tensor* tensor : tensors) {
      if (!adapts || is_fixed(tensor)) pending.push_back(tensor);
    }
  }
  std::unordered_set<const Tensor*> kept;
  while (!pending.empty()) {
    const Tensor* tensor = pending.back();
    pending.pop_back();
    if (!kept.insert(tensor).second) continue;
    std::vector<Stage*> users = graph.readers(*tensor);
    users.push_back(graph.writer(*tensor));
    for (const Stage* user : users) {
      if (user != nullptr && passes_values_on(*user)) std::ranges::copy(tensors_of(*user), std::back_inserter(pending));
    }
  }
  return kept;
}

}  // namespace

void compute_in_half_precision(Graph& graph) {
  const std::vector<Stage*> stages = graph.sorted();
  const std::unordered_set<const Tensor*> kept = tensors_to_keep(graph, stages);
  std::unordered_map<const Tensor*, const Tensor*> halves;
  const auto narrowed = [&](Tensors tensors) {
    for (const Tensor*& tensor : tensors) {
      if (tensor == nullptr || kept.contains(tensor)) continue;
      const auto [entry, added] = halves.try_emplace(tensor);
      if (added)
        entry->second = graph.make_tensor({.type = DType::kFloat16, .shape = tensor->shape, .constant = nullptr});
      tensor = entry->second;
    }
    return tensors;
  };
  for (Stage* stage : stages) {
    const bool computes = computes_in_half(*stage);
    if (!computes && kept.contains(stage->outputs[0])) continue;
    const Tensors inputs = narrowed(stage->inputs);
    ir::Op op{stage->op().attributes, inputs, narrowed(stage->outputs)};
    if (!computes && op.as<ir::Pool>() == nullptr) {
      graph.replace({stage}, Stage(std::move(op)));
      continue;
    }
    const auto* fused = std::get_if<Fused>(&stage->work);
    steps::Fusion fusion = fused != nullptr ? fused->fusion : steps::Fusion{};
    if (fusion.residual != nullptr) fusion.residual = inputs.back();
    const Stage::Builder build = [op, fusion](const steps::Setup& setup) {
      return steps::compile_half(op, setup, fusion);
    };
    graph.replace({stage}, {inputs, op.outputs, build});
  }
}

}  // namespace fastlite::rewrite
