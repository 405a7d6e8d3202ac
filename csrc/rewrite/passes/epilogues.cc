#include <algorithm>
#include <utility>

#include "compute/simd/cpu.h"
#include "ir/clamp.h"
#include "rewrite/byte_chain.h"
#include "rewrite/match.h"
#include "rewrite/passes.h"

namespace fastlite::rewrite {
namespace {

using UnaryKind = ir::Unary::Kind;
using BinaryKind = ir::Binary::Kind;

constexpr size_t kBias = 2;

// Follows an operator's result through the stages that its epilogue can stand for.
class Tail {
 public:
  Tail(Graph& graph, Stage& head) : graph_(graph), op_(head.op()), stages_{&head}, result_(&head.output()) {
    op_.inputs.resize(kBias + 1);
  }

  void fuse() {
    if (result_->type == DType::kFloat32) {
      bring_bias_before_reshape();
      take_bias(*own_clamp(op_));
      take_clamps(*own_clamp(op_));
      op_.outputs = {result_};
      if (take_residual()) {
        if (*own_clamp(op_) == FloatRange{}) take_bias(fusion_.sum_clamp);
        take_clamps(fusion_.sum_clamp);
      }
      take_slopes();
    } else if (is_8bit(result_->type) && !take_table()) {
      take_residual();
    }
    if (stages_.size() > 1) rewrite();
  }

 private:
  // Converters drop leading axes of one before a fully connected layer, and let a sum bring them back.
  bool is_alike(const Shape& shape) const {
    const bool gains_axes = op_.as<ir::FullyConnected>() != nullptr && shape.rank() == 3 && result_->shape.rank() == 2;
    return shape == (gains_axes ? result_->shape.padded_to(3) : result_->shape);
  }

  // The one stage that needs the result, if it keeps the shape and the type.
  Stage* next() const {
    Stage* reader = graph_.only_reader(*result_);
    const bool alike = reader != nullptr && reader->outputs.size() == 1 && is_alike(reader->output().shape) &&
                       reader->output().type == result_->type;
    return alike ? reader : nullptr;
  }

  void take(Stage* stage) {
    stages_.push_back(stage);
    result_ = &stage->output();
  }

  const ir::Binary* next_sum() const {
    const auto* binary = next() != nullptr ? next()->as<ir::Binary>() : nullptr;
    return binary != nullptr && binary->kind == BinaryKind::kAdd ? binary : nullptr;
  }

  bool can_be_bias(const Tensor& addend, FloatRange clamp) const {
    const int channels = result_->shape.from_end(0);
    return op_.inputs[kBias] == nullptr && clamp == FloatRange{} && addend.constant && addend.elements() == channels &&
           addend.shape.from_end(0) == channels;
  }

  // A convolution of sequences may lose its extra axis before it gets its bias.
  void bring_bias_before_reshape() {
    Stage* reshape = graph_.only_reader(*result_);
    if (reshape == nullptr || reshape->as<ir::Reshape>() == nullptr) return;
    const Tensor& reshaped = reshape->output();
    Stage* sum = graph_.only_reader(reshaped);
    const auto* binary = sum != nullptr ? sum->as<ir::Binary>() : nullptr;
    if (binary == nullptr || binary->kind != BinaryKind::kAdd || sum->output().shape != reshaped.shape ||
        reshaped.shape.from_end(0) != result_->shape.from_end(0)) {
      return;
    }
    const Tensor& bias = other_input(*sum, reshaped);
    if (!can_be_bias(bias, *own_clamp(op_))) return;
    const Tensor* biased = graph_.make_tensor(*result_, result_->shape);
    graph_.add(Stage({*binary, {result_, &bias}, {biased}}), *sum);
    graph_.replace({reshape, sum}, Stage({ir::Reshape{}, {biased}, sum->outputs}));
  }

  // `clamp` is the last one so far.
  void take_bias(FloatRange& clamp) {
    const ir::Binary* sum = next_sum();
    if (sum == nullptr) return;
    Tensor bias = other_input(*next(), *result_);
    if (!can_be_bias(bias, clamp)) return;
    bias.shape = {bias.elements()};
    op_.inputs[kBias] = graph_.make_tensor(std::move(bias));
    clamp = sum->clamp;
    take(next());
  }

  void take_clamps(FloatRange& clamp) {
    for (; is(next(), UnaryKind::kClamp); take(next())) clamp = ir::compose(clamp, next()->as<ir::Unary>()->clamp);
  }

  void take_slopes() {
    Stage* stage = next();
    if (is(stage, UnaryKind::kLeakyRelu)) {
      fusion_.slopes.assign(result_->shape.from_end(0), stage->as<ir::Unary>()->slope);
    } else if (is(stage, BinaryKind::kPRelu) && stage->inputs[0] == result_) {
      fusion_.slopes = per_channel_floats(stage->input(1), *result_).value_or(std::vector<float>{});
    }
    if (!fusion_.slopes.empty()) take(stage);
  }

  bool take_table() {
    // Without byte permutes a look-up is dear, and best done apart, where every vector is full.
    if (!compute::cpu().byte_permutes) return false;
    const std::optional<ByteChain> chain = find_byte_chain(graph_, *result_);
    if (!chain) return false;
    for (Stage* stage : chain->stages) take(stage);
    fusion_.table = chain->table;
    return true;
  }

  // What a tensor is made from, if it is that with zeros after its channels.
  const Tensor* without_channel_padding(const Tensor& padded) const {
    const Stage* stage = graph_.writer(padded);
    const auto* pad = stage != nullptr ? stage->as<ir::Pad>() : nullptr;
    if (pad == nullptr || pad->kind != ir::Pad::Kind::kConstant ||
        (stage->inputs.size() > 1 && stage->inputs[1] != nullptr) || !same_encoding(stage->input(), padded) ||
        stage->input().elements() == 0) {
      return &padded;
    }
    ir::PerAxis after = pad->after;
    after[padded.shape.rank() - 1] = 0;
    return pad->before == ir::PerAxis{} && after == ir::PerAxis{} ? &stage->input() : &padded;
  }

  bool take_residual() {
    const ir::Binary* sum = next_sum();
    if (sum == nullptr) return false;
    addend_ = &other_input(*next(), *result_);
    if (addend_ == result_ || !is_alike(addend_->shape) || addend_->shape.rank() == 0) return false;
    fusion_.residual = is_8bit(addend_->type) ? addend_ : without_channel_padding(*addend_);
    fusion_.sum_clamp = sum->clamp;
    take(next());
    fusion_.sum = result_;
    return true;
  }

  void rewrite() {
    Tensors inputs = op_.inputs;
    if (fusion_.residual != nullptr) inputs.push_back(fusion_.residual);
    const bool unpadded = fusion_.residual != nullptr && fusion_.residual != addend_;
    Stage stage(std::move(inputs), {result_}, Fused{std::move(op_), std::move(fusion_)});
    const int position = stages_[0]->position;
    Stage& fused = graph_.replace(stages_, std::move(stage));
    fused.position = position;  // while its input is still in cache, if the residual is ready
    if (unpadded) graph_.absorb_if_unread(*addend_, fused);
  }

  Graph& graph_;
  ir::Op op_;
  steps::Fusion fusion_;
  std::vector<Stage*> stages_;
  const Tensor* result_;
  const Tensor* addend_ = nullptr;
};

}  // namespace

void fuse_epilogues(Graph& graph) {
  graph.visit([&](Stage& head) {
    if (head.lowered() == nullptr || !has_epilogue(head)) return;
    const bool constant_weights = std::all_of(head.inputs.begin() + 1, head.inputs.end(),
                                              [](const Tensor* input) { return input == nullptr || input->constant; });
    if (constant_weights && head.input().elements() > 0 && head.output().elements() > 0) Tail(graph, head).fuse();
  });
}

}  // namespace fastlite::rewrite
