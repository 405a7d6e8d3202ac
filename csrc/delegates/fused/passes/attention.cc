#include "steps/attention.h"

#include <algorithm>

#include "compute/cpu.h"
#include "delegates/fused/passes.h"
#include "steps/elementwise/program.h"

namespace fastlite::fused {
namespace {

constexpr size_t kLongestChain = 8;

bool is_float_product(const Stage* stage) {
  const auto* product = stage != nullptr ? stage->as<ir::BatchMatMul>() : nullptr;
  return product != nullptr && !product->transpose_a && std::ranges::all_of(stage->inputs, [](const Tensor* input) {
           return input->type == DType::kFloat32 && input->elements() > 0;
         });
}

bool keeps_scores(const Stage& stage, const Tensor& scores) {
  return !stage.build && !stage.fusion && steps::can_join_program(stage.op) && stage.output().shape == scores.shape &&
         stage.output().type == DType::kFloat32;
}

void fuse_from(Graph& graph, Stage& first) {
  // Scores that stay in the cache are as quick one operator at a time.
  if (!is_float_product(&first) || first.output().elements() * sizeof(float) <= compute::cpu().l2_bytes / 2) return;
  std::vector<Stage*> chain{&first};
  Tensors inputs{first.inputs[0], first.inputs[1], nullptr};
  while (chain.back()->as<ir::Softmax>() == nullptr) {
    const Tensor& scores = chain.back()->output();
    Stage* next = graph.only_reader(scores);
    if (next == nullptr || chain.size() == kLongestChain) return;
    if (next->as<ir::Softmax>() == nullptr && !keeps_scores(*next, scores)) return;
    for (const Tensor* input : next->inputs) {
      if (input != &scores) inputs.push_back(input);
    }
    chain.push_back(next);
  }
  const Tensor& weights = chain.back()->output();
  Stage* last = graph.only_reader(weights);
  if (!is_float_product(last) || last->inputs[1] == &weights) return;
  Shape expected = weights.shape;
  expected.set(expected.rank() - 1, last->output().shape.from_end(0));
  if (last->output().shape != expected) return;
  chain.push_back(last);
  inputs[2] = last->inputs[1];

  std::vector<ir::Op> ops;
  ops.reserve(chain.size());
  for (const Stage* stage : chain) ops.push_back(stage->op);
  const auto build = [=](const steps::Setup& setup) { return steps::compile_attention(ops, inputs, setup); };
  graph.replace(chain, Stage(inputs, last->outputs, build));
}

}  // namespace

void fuse_attention(Graph& graph) {
  graph.visit([&](Stage& stage) { fuse_from(graph, stage); });
}

}  // namespace fastlite::fused
