#include "delegates/fused/samples.h"

#include <algorithm>
#include <deque>
#include <exception>
#include <unordered_set>
#include <utility>
#include <vector>

#include "compute/simd/cpu.h"
#include "delegates/fused/task.h"

namespace fastlite::fused {
namespace {

// With fewer uses of each weight, a sample waits for memory, and is better off sharing the weights with its batch.
constexpr int64_t kFewestUsesOfWeights = 48;

bool is_constant(const Tensor* tensor) { return tensor == nullptr || tensor->constant != nullptr; }

bool broadcasts_within_samples(const ir::Op& op) {
  const int rank = op.output().shape.rank();
  return std::ranges::all_of(op.inputs, [&](const Tensor* input) {
    return is_constant(input) ? input->shape.from_end(rank - 1) == 1 : input->shape.rank() == rank;
  });
}

// Given that axis 0 of every tensor but the constants counts the samples.
bool keeps_samples_apart(const ir::Op& op) {
  if (op.as<ir::Binary>() != nullptr || op.as<ir::Select>() != nullptr) return broadcasts_within_samples(op);
  if (op.as<ir::Attention>() != nullptr) return false;
  if (op.as<ir::Tile>() != nullptr) return !is_constant(op.inputs[0]) && broadcasts_within_samples(op);
  if (op.as<ir::BatchMatMul>() != nullptr) return op.output().shape.rank() > 2 && broadcasts_within_samples(op);
  if (const auto* concat = op.as<ir::Concat>())
    return concat->axis != 0 && std::ranges::none_of(op.inputs, is_constant);
  if (op.as<ir::UpdateSlice>() != nullptr) return false;
  if (const auto* gather = op.as<ir::Gather>()) return is_constant(op.inputs[0]) && gather->axis == 0;
  if (is_constant(op.inputs[0]) || !std::all_of(op.inputs.begin() + 1, op.inputs.end(), is_constant)) return false;
  if (const auto* split = op.as<ir::Split>()) return split->axis != 0;
  if (const auto* transpose = op.as<ir::Transpose>()) return transpose->permutation[0] == 0;
  if (const auto* reduce = op.as<ir::Reduce>()) return (reduce->axes & 1) == 0;
  if (const auto* pad = op.as<ir::Pad>()) return pad->before[0] == 0 && pad->after[0] == 0;
  if (const auto* slice = op.as<ir::Slice>()) return slice->stride[0] == 1 && slice->size[0] == op.input().shape[0];
  if (op.as<ir::Softmax>() != nullptr) return op.input().shape.rank() > 1;
  return op.as<ir::SpaceToBatch>() == nullptr && op.as<ir::BatchToSpace>() == nullptr;
}

// How many samples to run apart; 1 to leave the batch whole.
int count_samples(const ir::Graph& graph, const ir::Partition& partition) {
  if (std::ranges::any_of(partition.nodes, [&](int node) { return !graph.nodes[node].lowered; })) return 1;
  const Shape& first = graph.nodes[partition.nodes[0]].lowered->output().shape;
  const int samples = first.rank() > 0 ? first[0] : 1;
  if (samples <= 1) return 1;
  size_t largest = 0;
  int64_t multiply_adds = 0;
  for (const int node : partition.nodes) {
    const ir::Op& op = *graph.nodes[node].lowered;
    for (const Tensors* tensors : {&op.inputs, &op.outputs}) {
      for (const Tensor* tensor : *tensors) {
        if (is_constant(tensor)) continue;
        if (tensor->shape.rank() == 0 || tensor->shape[0] != samples || element_bits(tensor->type) < 8 ||
            tensor->quantization->scales.size() > 1) {
          return 1;
        }
        largest = std::max(largest, bytes_of(*tensor));
      }
    }
    if (!keeps_samples_apart(op)) return 1;
    multiply_adds += ir::multiply_adds(op);
  }
  int64_t weights = 0;
  for (const int input : partition.inputs)
    weights += is_constant(graph.tensors[input]) ? graph.tensors[input]->elements() : 0;
  const bool worthwhile = largest > compute::cpu().l2_bytes && multiply_adds / samples > weights * kFewestUsesOfWeights;
  return worthwhile ? samples : 1;
}

// A step may read past its input. In an output that is the next sample, which another thread must not be writing.
bool reads_own_output(const ir::Graph& graph, const ir::Partition& partition) {
  const std::unordered_set<int> outputs(partition.outputs.begin(), partition.outputs.end());
  return std::ranges::any_of(partition.nodes, [&](int node) {
    return std::ranges::any_of(graph.nodes[node].lowered->inputs,
                               [&](const Tensor* input) { return input != nullptr && outputs.contains(input->index); });
  });
}

class SampleLoop final : public ir::Executable {
 public:
  SampleLoop(const ir::Graph& whole, const ir::Partition& partition, int samples, int threads,
             PartitionCompiler compile)
      : graph_(whole), samples_(samples), input_count_(partition.inputs.size()) {
    shrink(partition);
    for (const std::vector<int>* indices : {&partition.inputs, &partition.outputs}) {
      for (const int index : *indices)
        strides_.push_back(is_constant(graph_.tensors[index]) ? 0 : bytes_of(*graph_.tensors[index]));
    }
    // Whole rounds give each thread a sample, and the samples that are left share the threads.
    if (threads > 1 && samples >= threads && !reads_own_output(whole, partition)) {
      for (int thread = 0; thread < threads; ++thread) add_runner(compile(graph_, 1), apart_);
    }
    add_runner(compile(graph_, threads), together_);
  }

  size_t scratch_bytes() const override { return runner_scratch_ * std::max<size_t>(apart_.size(), 1); }
  bool reads(size_t input) const override { return together_[0].program->reads(input); }

  void run(const ir::Arguments& arguments) override {
    const auto round = arguments.profiler == nullptr ? std::ssize(apart_) : 0;
    int sample = 0;
    for (; round > 0 && sample + round <= samples_; sample += static_cast<int>(round)) run_round(sample, arguments);
    for (; sample < samples_; ++sample) run_sample(together_[0], sample, arguments);
  }

 private:
  struct Runner {
    std::unique_ptr<ir::Executable> program;
    std::vector<void*> pointers;  // the inputs, then the outputs
    std::exception_ptr failure;
  };

  void shrink(const ir::Partition& partition) {
    const auto to_sample = [this](const Tensor*& tensor) {
      if (is_constant(tensor)) return;
      const Tensor*& own = graph_.tensors[tensor->index];
      if (own == tensor) {
        tensors_.emplace_back(*tensor).shape.set(0, 1);
        own = &tensors_.back();
      }
      tensor = own;
    };
    for (const int node : partition.nodes) {
      ir::Op& op = *graph_.nodes[node].lowered;
      std::ranges::for_each(op.inputs, to_sample);
      std::ranges::for_each(op.outputs, to_sample);
      if (auto* slice = std::get_if<ir::Slice>(&op.attributes)) slice->size.set(0, 1);
    }
  }

  void add_runner(std::unique_ptr<ir::Executable> program, std::vector<Runner>& runners) {
    runner_scratch_ = std::max(runner_scratch_, round_up(program->scratch_bytes() + kReadSlack, kAlignment));
    runners.push_back({std::move(program), std::vector<void*>(strides_.size()), nullptr});
  }

  void run_sample(Runner& runner, int64_t sample, const ir::Arguments& batch) const {
    for (size_t i = 0; i < strides_.size(); ++i) {
      const void* whole = i < input_count_ ? batch.inputs[i] : batch.outputs[i - input_count_];
      runner.pointers[i] = static_cast<std::byte*>(const_cast<void*>(whole)) + sample * strides_[i];
    }
    const std::span<void* const> pointers = runner.pointers;
    runner.program->run(
        {pointers.first(input_count_), pointers.subspan(input_count_), batch.scratch, batch.pool, batch.profiler});
  }

  void run_round(int first, const ir::Arguments& batch) {
    batch.pool.run(std::ssize(apart_), [&](int64_t i, int /*thread*/) {
      ThreadPool serial;
      try {
        run_sample(apart_[i], first + i, {batch.inputs, batch.outputs, batch.scratch + i * runner_scratch_, serial});
      } catch (...) {
        apart_[i].failure = std::current_exception();
      }
    });
    std::exception_ptr failure;
    for (Runner& runner : apart_) {
      if (std::exception_ptr own = std::exchange(runner.failure, nullptr); !failure) failure = own;
    }
    if (failure) std::rethrow_exception(failure);
  }

  ir::Graph graph_;
  std::deque<Tensor> tensors_;
  int samples_;
  size_t input_count_;
  std::vector<size_t> strides_;
  std::vector<Runner> apart_;
  std::vector<Runner> together_;
  size_t runner_scratch_ = 0;
};

}  // namespace

std::unique_ptr<ir::Executable> compile_by_samples(const ir::Graph& graph, const ir::Partition& partition, int threads,
                                                   PartitionCompiler compile) {
  const int samples = count_samples(graph, partition);
  return samples > 1 ? std::make_unique<SampleLoop>(graph, partition, samples, threads, compile) : nullptr;
}

}  // namespace fastlite::fused
