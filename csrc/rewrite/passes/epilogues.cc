#include <algorithm>
#include <utility>

#include "compute/epilogue/epilogue.h"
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
      take_bias(*own_clamp(op_));
      take_clamps(*own_clamp(op_));
      if (take_residual()) {
        if (*own_clamp(op_) == FloatRange{}) take_bias(fusion_.sum_clamp);
        take_clamps(fusion_.sum_clamp);
      }
      take_slopes();
    } else if (is_8bit(result_->type) && !take_table() && !compute::kConvertsSlowly) {
      // Where it is slow, a product avoids converting its sums only if it has no residual.
      take_residual();
    }
    if (stages_.size() > 1) rewrite();
  }

 private:
  // Converters add and drop axes of one around convolutions of sequences and fully connected layers.
  bool is_alike(const Tensor& tensor) const {
    return tensor.type == result_->type && tensor.elements() == result_->elements() && tensor.shape.rank() > 0 &&
           tensor.shape.from_end(0) == result_->shape.from_end(0);
  }

  // The result as the next stage gets it, which may be reshaped.
  const Tensor& operand() const {
    const Stage* reader = graph_.only_reader(*result_);
    const bool reshaped =
        is<ir::Reshape>(reader) && is_alike(reader->output()) && same_encoding(reader->output(), *result_);
    return reshaped ? reader->output() : *result_;
  }

  // The one stage that needs the result, if it keeps the channels and the type.
  Stage* next() const {
    Stage* reader = graph_.only_reader(operand());
    return reader != nullptr && reader->outputs.size() == 1 && is_alike(reader->output()) ? reader : nullptr;
  }

  void take(Stage* stage) {
    stages_.push_back(stage);
    result_ = &stage->output();
  }

  void take_next() {
    Stage* stage = next();
    if (&operand() != result_) take(graph_.writer(operand()));
    take(stage);
  }

  const ir::Binary* next_sum() const {
    const auto* binary = as<ir::Binary>(next());
    return binary != nullptr && binary->kind == BinaryKind::kAdd ? binary : nullptr;
  }

  bool can_be_bias(const Tensor& addend, FloatRange clamp) const {
    const int channels = result_->shape.from_end(0);
    return op_.inputs[kBias] == nullptr && clamp == FloatRange{} && addend.constant && addend.elements() == channels &&
           addend.shape.from_end(0) == channels;
  }

  // `clamp` is the last one so far.
  void take_bias(FloatRange& clamp) {
    const ir::Binary* sum = next_sum();
    if (sum == nullptr) return;
    Tensor bias = other_input(*next(), operand());
    if (!can_be_bias(bias, clamp)) return;
    bias.shape = {bias.elements()};
    op_.inputs[kBias] = graph_.make_tensor(std::move(bias));
    clamp = sum->clamp;
    take_next();
  }

  void take_clamps(FloatRange& clamp) {
    for (; is(next(), UnaryKind::kClamp); take_next()) clamp = ir::compose(clamp, next()->as<ir::Unary>()->clamp);
  }

  void take_slopes() {
    Stage* stage = next();
    if (is(stage, UnaryKind::kLeakyRelu)) {
      fusion_.slopes.assign(result_->shape.from_end(0), stage->as<ir::Unary>()->slope);
    } else if (is(stage, BinaryKind::kPRelu) && stage->inputs[0] == &operand()) {
      fusion_.slopes = per_channel_floats(stage->input(1), operand()).value_or(std::vector<float>{});
    }
    if (!fusion_.slopes.empty()) take_next();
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
    const auto* pad = as<ir::Pad>(stage);
    if (pad == nullptr || pad->kind != ir::Pad::Kind::kConstant ||
        (stage->inputs.size() > 1 && stage->inputs[1] != nullptr) || !same_encoding(stage->input(), padded) ||
        stage->input().elements() == 0) {
      return &padded;
    }
    ir::PerAxis after = pad->after;
    after[padded.shape.rank() - 1] = 0;
    return pad->before == ir::PerAxis{} && after == ir::PerAxis{} ? &stage->input() : &padded;
  }

  // Where the addend is such a sum too, the whole chain would wait for its first term.
  void start_sum_early(const Stage* earlier) const {
    const auto* fused = earlier != nullptr ? std::get_if<Fused>(&earlier->work) : nullptr;
    if (fused == nullptr || fused->fusion.residual == nullptr) return;
    const Tensor& first = unshaped(graph_, *fused->fusion.residual);
    Stage* writer = graph_.writer(first);
    if (writer != nullptr && graph_.only_reader(first) != nullptr) writer->position = 0;
  }

  bool take_residual() {
    const ir::Binary* sum = next_sum();
    if (sum == nullptr) return false;
    addend_ = &other_input(*next(), operand());
    if (addend_ == &operand() || !is_alike(*addend_)) return false;
    fusion_.residual = is_8bit(addend_->type) ? addend_ : without_channel_padding(*addend_);
    fusion_.sum_clamp = sum->clamp;
    replaces_residual_ = graph_.only_reader(*addend_) != nullptr;
    if (replaces_residual_) start_sum_early(graph_.writer(*addend_));
    take_next();
    fusion_.sum = result_;
    return true;
  }

  // The residual with the axes of the operator's output, which bands of rows go by.
  const Tensor* shaped_residual(Shape shape) {
    const Tensor& residual = *fusion_.residual;
    shape.set(shape.rank() - 1, residual.shape.from_end(0));
    return shape.rank() == 4 ? graph_.reshaped(residual, shape, *stages_.back()) : &residual;
  }

  void rewrite() {
    // Only an image's axes matter to a step.
    const Shape& own = op_.output().shape;
    const bool keeps_axes = own != result_->shape && (own.rank() == 4 || result_->shape.rank() == 4);
    const Tensor* output = keeps_axes ? graph_.make_tensor(*result_, own) : result_;
    if (result_->type == DType::kFloat32) op_.outputs = {output};
    const bool unpadded = fusion_.residual != nullptr && fusion_.residual != addend_;
    Tensors inputs = op_.inputs;
    if (fusion_.residual != nullptr) inputs.push_back(fusion_.residual = shaped_residual(output->shape));
    // While its input is still in cache, if the residual is ready. Replacing a running sum takes no more memory, so
    // that need not wait for its turn in the file.
    const int position = replaces_residual_ ? 0 : stages_[0]->position;
    Stage& fused =
        graph_.replace(stages_, Stage(std::move(inputs), {output}, Fused{std::move(op_), std::move(fusion_)}));
    fused.position = position;
    if (keeps_axes) graph_.add(Stage({ir::Reshape{}, {output}, {result_}}), fused);
    if (unpadded) graph_.absorb_if_unread(*addend_, fused);
  }

  Graph& graph_;
  ir::Op op_;
  steps::Fusion fusion_;
  std::vector<Stage*> stages_;
  const Tensor* result_;
  const Tensor* addend_ = nullptr;
  bool replaces_residual_ = false;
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
