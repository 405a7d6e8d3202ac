#include "steps/attention.h"

#include <algorithm>
#include <map>

#include "compute/gemm/gemm.h"
#include "compute/simd/cpu.h"
#include "steps/elementwise/program.h"

namespace fastlite::steps {
namespace {

using Inputs = std::span<const ir::Tensor* const>;

// The operators on one matrix of each operand, cut to some queries.
class Band {
 public:
  Band(std::span<const ir::Op> ops, Inputs inputs, int queries, const Setup& setup) {
    // One tensor may be both the queries and the keys.
    std::map<std::pair<const ir::Tensor*, bool>, ir::Tensor> parts;
    const auto part = [&](const ir::Tensor* whole, bool by_query) {
      const int rows = by_query && whole->shape.from_end(1) > 1 ? queries : whole->shape.from_end(1);
      return &(
          parts[{whole, by_query}] = {-1, whole->type, {rows, whole->shape.from_end(0)}, &kNoQuantization, nullptr});
    };
    std::vector<ir::Op> cut(ops.begin(), ops.end());
    for (ir::Op& op : cut) {
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        op.inputs[i] = part(op.inputs[i], i == 0 || op.as<ir::BatchMatMul>() == nullptr);
      }
      op.outputs = {part(op.outputs[0], true)};
    }
    std::vector<const ir::Tensor*> operands{cut[0].outputs[0]};
    for (const ir::Tensor* input : inputs.subspan(kProductInputs)) operands.push_back(part(input, true));

    std::span<const ir::Op> between = std::span(cut).subspan(1, cut.size() - 2);
    if (!can_join_program(between.back())) {
      softmax_ = compile(between.back(), setup);
      between = between.first(between.size() - 1);
    }
    if (!between.empty()) program_ = compile_program(between, operands, between.back().outputs, setup);
    score_ = compile(cut.front(), setup);
    mix_ = compile(cut.back(), setup);
    scores_bytes_ = round_up(byte_size(DType::kFloat32, operands[0]->shape) + kReadSlack, kAlignment);
  }

  size_t scratch_bytes() const {
    const size_t program = program_ ? program_->scratch_bytes() : 0;
    return scores_bytes_ + round_up(std::max({score_->scratch_bytes(), program, mix_->scratch_bytes()}), kAlignment);
  }

  // `inputs` are overwritten.
  void run(std::span<const void*> inputs, void* output, std::byte* scratch) const {
    ThreadPool alone;
    void* scores = scratch;
    const auto run_step = [&](Step* step, std::span<const void* const> from, void* to) {
      if (step != nullptr) step->run({from, {&to, 1}, scratch + scores_bytes_, alone});
    };
    const void* const mixed[] = {scores, inputs[2]};
    run_step(score_.get(), inputs.first(2), scores);
    inputs[2] = scores;
    run_step(program_.get(), inputs.subspan(2), scores);
    run_step(softmax_.get(), inputs.subspan(2, 1), scores);
    run_step(mix_.get(), mixed, output);
  }

 private:
  std::unique_ptr<Step> score_, program_, softmax_, mix_;
  size_t scores_bytes_ = 0;
};

class Attention final : public Step {
 public:
  Attention(std::span<const ir::Op> ops, Inputs inputs, const Setup& setup)
      : output_(ops.back().output().shape), queries_(output_.from_end(1)), threads_(setup.threads) {
    for (const ir::Tensor* input : inputs) {
      operands_.push_back({input->shape.padded_to(output_.rank()), element_size(input->type)});
    }
    // The keys and values are packed for each band, which a band of fewer queries would not repay.
    constexpr int kFewestQueries = 5 * compute::kTilePixelsMultiple;
    const size_t row_bytes = ops.front().output().shape.from_end(0) * sizeof(float);
    const int fitting = std::max(static_cast<int>(compute::cpu().l2_bytes / 4 / row_bytes), kFewestQueries);
    band_queries_ =
        std::min(round_up(divide_up(queries_, divide_up(queries_, fitting)), compute::kTilePixelsMultiple), queries_);
    Setup alone = setup;
    alone.threads = 1;
    for (const int queries : {band_queries_, queries_ % band_queries_}) {
      if (queries == 0) continue;
      thread_bytes_ = std::max(thread_bytes_, bands_.emplace_back(ops, inputs, queries, alone).scratch_bytes());
    }
  }

  size_t scratch_bytes() const override { return threads_ * thread_bytes_; }

  void run(const ir::Arguments& arguments) override {
    const int64_t bands = divide_up(queries_, band_queries_);
    arguments.pool.run(output_.elements(0, output_.rank() - 2) * bands, [&](int64_t task, int thread) {
      const int64_t head = task / bands;
      const int64_t query = task % bands * band_queries_;
      std::array<const void*, kProductInputs + kMostProgramInputs> inputs{};
      for (size_t i = 0; i < operands_.size(); ++i) {
        const bool by_query = i == 0 || i >= kProductInputs;
        inputs[i] = arguments.input<std::byte>(i) + offset_of(operands_[i], head, by_query ? query : 0);
      }
      float* output = arguments.output<float>() + (head * queries_ + query) * output_.from_end(0);
      const Band& band = query + band_queries_ <= queries_ ? bands_.front() : bands_.back();
      band.run(std::span(inputs).first(operands_.size()), output, arguments.scratch + thread * thread_bytes_);
    });
  }

 private:
  size_t offset_of(const Broadcast::Operand& operand, int64_t head, int64_t row) const {
    const Shape& shape = operand.shape;
    int64_t offset = shape.from_end(1) > 1 ? row * shape.from_end(0) : 0;
    for (int axis = shape.rank() - 3; axis >= 0; head /= output_[axis--]) {
      if (shape[axis] > 1) offset += head % output_[axis] * shape.elements(axis + 1, shape.rank());
    }
    return offset * operand.element_size;
  }

  Shape output_;
  std::vector<Broadcast::Operand> operands_;
  std::vector<Band> bands_;  // a full one, and a shorter last one if there is a remainder
  int queries_;
  int band_queries_ = 0;
  int threads_;
  size_t thread_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Step> compile_attention(std::span<const ir::Op> ops, Inputs inputs, const Setup& setup) {
  return std::make_unique<Attention>(ops, inputs, setup);
}

}  // namespace fastlite::steps
