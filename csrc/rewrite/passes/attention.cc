#include "steps/attention.h"

#include <algorithm>
#include <iterator>

#include "compute/simd/cpu.h"
#include "rewrite/passes.h"
#include "steps/elementwise/program.h"

namespace fastlite::rewrite {
namespace {

constexpr size_t kLongestChain = 10;

bool is_float_product(const Stage* stage) {
  const auto* product = stage != nullptr ? stage->as<ir::BatchMatMul>() : nullptr;
  return product != nullptr && !product->transpose_a && std::ranges::all_of(stage->inputs, [](const Tensor* input) {
           return input->type == DType::kFloat32 && input->elements() > 0;
         });
}

// The stages from one product to the next, which only those need.
std::vector<Stage*> chain_from(const Graph& graph, Stage& first) {
  std::vector<Stage*> chain{&first};
  while (chain.size() == 1 || chain.back()->as<ir::BatchMatMul>() == nullptr) {
    Stage* next = graph.only_reader(chain.back()->output());
    if (next == nullptr || next->outputs.size() != 1 || chain.size() == kLongestChain) return {};
    chain.push_back(next);
  }
  return chain;
}

bool has_matrices_of(const Shape& shape, const Tensor& tensor) {
  return tensor.elements() == shape.elements() && tensor.shape.from_end(0) == shape.from_end(0) &&
         tensor.shape.from_end(1) == shape.from_end(1);
}

// Under other leading axes than the softmax's, the stage must treat all heads alike.
bool keeps_scores(const Stage& stage, const Tensor& before, const Shape& scores) {
  const auto has_no_heads = [&](const Tensor* input) { return input == &before || input->shape.rank() <= 2; };
  return stage.output().type == DType::kFloat32 && has_matrices_of(scores, before) &&
         has_matrices_of(scores, stage.output()) &&
         (stage.output().shape == scores || std::ranges::all_of(stage.inputs, has_no_heads));
}

// Exports from PyTorch multiply with all heads along one axis, and reshape around the softmax. This is an operand of
// such a product under the scores' leading axes; null if the product broadcasts it along others.
const Tensor* with_heads_of(Graph& graph, const Shape& scores, const Stage& product, const Tensor& operand) {
  const auto matrix_of = [&](const Tensor& tensor) {
    Shape shape = scores;
    for (int axis = 0; axis < 2; ++axis) shape.set(shape.rank() - 1 - axis, tensor.shape.from_end(axis));
    return shape;
  };
  if (product.output().shape == matrix_of(product.output())) return &operand;
  const Shape shape = matrix_of(operand);
  return shape.elements() == operand.elements() ? graph.make_tensor(operand, shape) : nullptr;
}

void fuse_from(Graph& graph, Stage& first) {
  // Scores that stay in the cache are as quick one operator at a time.
  if (!is_float_product(&first) || first.output().elements() * sizeof(float) <= compute::cpu().l2_bytes / 2) return;
  const std::vector<Stage*> chain = chain_from(graph, first);
  if (chain.empty() || !is_float_product(chain.back())) return;
  const Stage& last = *chain.back();
  const auto is_softmax = [](const Stage* stage) { return stage->as<ir::Softmax>() != nullptr; };
  const auto softmax = std::ranges::find_if(chain, is_softmax);
  if (softmax == chain.end() || graph.writer(last.input(1)) == chain.end()[-2]) return;
  const Shape& scores = (*softmax)->output().shape;
  if (scores.rank() < 2 || !has_matrices_of(scores, first.output()) || !has_matrices_of(scores, last.input()) ||
      last.output().elements() / last.output().shape.from_end(0) != scores.elements() / scores.from_end(0)) {
    return;
  }

  std::vector<ir::Op> ops{first.op()};
  Tensors inputs{first.inputs[0], first.inputs[1], last.inputs[1]};
  for (auto stage = chain.begin() + 1; *stage != &last; ++stage) {
    if ((*stage)->as<ir::Reshape>() != nullptr) continue;
    const Tensor& before = stage[-1]->output();
    const bool joins = stage == softmax ||
                       (stage < softmax && (*stage)->lowered() != nullptr && steps::can_join_program((*stage)->op()));
    if (!joins || !keeps_scores(**stage, before, scores)) return;
    ir::Op op = (*stage)->op();
    std::ranges::copy_if(op.inputs, std::back_inserter(inputs), [&](const Tensor* input) { return input != &before; });
    std::ranges::replace(op.inputs, &before, ops.back().outputs[0]);
    ops.push_back(std::move(op));
  }

  Tensors by_head = inputs;
  for (size_t i = 0; i < steps::kProductInputs; ++i) {
    by_head[i] = with_heads_of(graph, scores, i < 2 ? first : last, *inputs[i]);
    if (by_head[i] == nullptr) return;
  }
  ops.push_back({last.op().attributes,
                 {ops.back().outputs[0], last.inputs[1]},
                 {with_heads_of(graph, scores, last, last.output())}});
  const auto build = [=](const steps::Setup& setup) { return steps::compile_attention(ops, by_head, setup); };
  graph.replace(chain, Stage(inputs, last.outputs, build));
}

}  // namespace

void fuse_attention(Graph& graph) {
  graph.visit([&](Stage& stage) { fuse_from(graph, stage); });
}

}  // namespace fastlite::rewrite
