#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "compute/elementwise/integer_gates.h"
#include "kernels/recurrent/product.h"
#include "kernels/support/checks.h"
#include "kernels/support/weighted_kernel.h"

namespace fastlite::kernels {
namespace {

enum Input { kInput, kFeatureWeights, kTimeWeights, kBias, kState };

// Each filter remembers its last few responses to the input, and each unit sums `rank` filters' weighted memories.
class Svdf final : public WeightedKernel {
 public:
  explicit Svdf(const Node& node) : rank_(node.options().integer("rank")), activation_(gate_activation(node)) {}

  void infer(Node& node) override {
    node.expect_counts(5, 1);
    const Tensor& input = node.input(kInput);
    const Tensor& time_weights = node.input(kTimeWeights);
    expect_rank(input, 2, "the input");
    expect_rank(time_weights, 2, "the time weight tensor");
    batch_ = input.shape[0];
    filters_ = time_weights.shape[0];
    memory_ = time_weights.shape[1];
    expect_shape(node.input(kFeatureWeights), {filters_, input.shape[1]}, "the feature weight tensor");
    FL_CHECK(time_weights.elements() > 0 && time_weights.elements() <= INT32_MAX && input.shape[1] > 0,
             "its weights have shapes ", node.input(kFeatureWeights).shape, " and ", time_weights.shape);
    FL_CHECK(rank_ > 0 && filters_ % rank_ == 0, "its ", filters_, " filters do not divide by the rank ", rank_);
    units_ = static_cast<int>(filters_ / rank_);
    check_types(node);
    node.output().shape = {batch_, units_};
  }

 private:
  void check_types(const Node& node) const {
    const Tensor& input = node.input(kInput);
    const Tensor& time_weights = node.input(kTimeWeights);
    expect_type(input, {DType::kFloat32, DType::kInt8}, "the input");
    expect_same_type(input, node.output());
    const bool real = input.type == DType::kFloat32;
    for (const Input position : {kFeatureWeights, kTimeWeights}) {
      const Tensor& weights = node.input(position);
      if (real) expect_type(weights, {DType::kFloat32, DType::kInt8, DType::kUInt8}, "the weight tensor");
      if (weights.type != DType::kFloat32) expect_quantized(weights, "the weight tensor");
    }
    if (!real) {
      expect_type(node.input(kFeatureWeights), {DType::kInt8}, "the feature weight tensor");
      expect_type(time_weights, {DType::kInt8, DType::kInt16}, "the time weight tensor");
      expect_quantized(input, "the input");
      expect_quantized(node.input(kState), "the state");
      expect_quantized(node.output(), "the output");
    }
    expect_state(node.input(kState), real ? input.type : time_weights.type, batch_, time_weights.elements(),
                 "the state");
    if (const Tensor* bias = node.optional_input(kBias)) {
      expect_type(*bias, {real ? DType::kFloat32 : DType::kInt32}, "the bias");
      expect_shape(*bias, {units_}, "the bias");
    }
  }

  size_t pack(const Node& node) override {
    const Tensor& input = node.input(kInput);
    const Tensor& state = node.input(kState);
    const ir::Tensor* feature_weights = weights(node, kFeatureWeights);
    const ir::Tensor* time_weights = weights(node, kTimeWeights);
    const ir::Tensor* bias = weights(node, kBias);
    features_ = StackedProduct({input, batch_, node.options().boolean("asymmetric_quantize_inputs")},
                               {&feature_weights, 1}, {}, node.pool().threads());
    const size_t bias_bytes = byte_size(DType::kFloat32, {units_});
    bias_ = bias != nullptr ? Buffer(bias->constant->bytes().get(), bias_bytes) : Buffer(bias_bytes);
    if (input.type == DType::kFloat32) {
      time_weights_ = Constant::share(real_weights(time_weights));
    } else {
      time_weights_ = time_weights->constant->bytes();
      to_state_ = to_multiplier(input.scale() * feature_weights->scale() / state.scale());
      to_output_ = to_multiplier(state.scale() * time_weights->scale() / node.output().scale());
      // A 16-bit state is symmetric, whatever the file says.
      state_zero_point_ = state.type == DType::kInt8 ? state.zero_point() : 0;
      if (state_zero_point_ != 0) fold_zero_point_into_bias();
    }
    steps::ScratchLayout layout;
    sums_ = layout.add(steps::made_up(DType::kFloat32, {batch_, filters_}));
    responses_ = layout.add(steps::made_up(state.type, {batch_, filters_}));
    product_scratch_ = layout.bytes();
    return product_scratch_ + features_.scratch_bytes();
  }

  int unit_length() const { return static_cast<int>(rank_ * memory_); }

  void fold_zero_point_into_bias() {
    const auto* weights = reinterpret_cast<const int8_t*>(time_weights_.get());
    for (int unit = 0; unit < units_; ++unit, weights += unit_length()) {
      bias_.as<uint32_t>()[unit] -= state_zero_point_ * std::accumulate(weights, weights + unit_length(), uint32_t{0});
    }
  }

  // Drops each filter's oldest response, and appends the new one.
  template <typename T>
  void remember(const T* responses, const Tensor& state) const {
    T* memories = state.as<T>();
    std::memmove(memories, memories + 1, state.bytes - sizeof(T));
    const int64_t memory = memory_;
    const int64_t count = int64_t{batch_} * filters_;
    for (int64_t filter = 0; filter < count; ++filter) memories[(filter + 1) * memory - 1] = responses[filter];
  }

  template <typename T, typename Sum>
  void weigh_memories(const Node& node, int64_t entry, Sum* sums) const {
    compute::row_dots(reinterpret_cast<const T*>(time_weights_.get()),
                      node.input(kState).as<T>() + entry * filters_ * memory_, units_, unit_length(), sums);
  }

  void run_real(const Node& node) const {
    remember(steps::area<float>(node.scratch(), sums_), node.input(kState));
    for (int64_t entry = 0; entry < batch_; ++entry) {
      float* output = node.output().as<float>() + entry * units_;
      weigh_memories<float>(node, entry, output);
      compute::finish_gate({.activation = activation_}, bias_.as<float>(), nullptr, units_, output);
    }
  }

  // As in the reference, the output's range stands in for the activation.
  template <typename T>
  void run_integer(const Node& node) const {
    auto* sums = steps::area<int32_t>(node.scratch(), sums_);
    T* responses = steps::area<T>(node.scratch(), responses_);
    compute::scale_sums(sums, to_state_, state_zero_point_, int64_t{batch_} * filters_, responses);
    remember(responses, node.input(kState));
    for (int64_t entry = 0; entry < batch_; ++entry) {
      weigh_memories<T>(node, entry, sums);
      std::transform(sums, sums + units_, bias_.as<uint32_t>(), sums, std::plus<uint32_t>());
      compute::scale_sums(sums, to_output_, node.output().zero_point(), units_,
                          node.output().as<int8_t>() + entry * units_);
    }
  }

  void run(Node& node) override {
    if (batch_ == 0) return;
    features_.run(node.input(kInput).data, node.scratch() + sums_, node.scratch() + product_scratch_, node.pool());
    const DType type = node.input(kState).type;
    if (type == DType::kFloat32) return run_real(node);
    type == DType::kInt16 ? run_integer<int16_t>(node) : run_integer<int8_t>(node);
  }

  int64_t rank_;
  compute::GateActivation activation_;
  int batch_ = 0;
  int filters_ = 0;
  int memory_ = 0;
  int units_ = 0;

  StackedProduct features_;
  Constant::Bytes time_weights_;
  Buffer bias_;
  Multiplier to_state_;
  Multiplier to_output_;
  int32_t state_zero_point_ = 0;

  // Offsets in the scratch.
  size_t sums_ = 0;
  size_t responses_ = 0;
  size_t product_scratch_ = 0;
};

const bool kRegistered = register_kernel<Svdf>("SVDF", {.types = "float32 hybrid int8", .stateful = true});

}  // namespace
}  // namespace fastlite::kernels
