#pragma once

#include <cstdint>
#include <span>

#include "compute/elementwise/gates.h"
#include "core/kernel.h"
#include "steps/inner_step.h"

// What the recurrent operators share. All the weights here are constants.
namespace fastlite::kernels {

using WeightList = std::span<const ir::Tensor* const>;

// Rows times several matrices of one shape at once, as if they were stacked. The sums are float32 for a float32 input
// (hybrid where the weights are integers), and otherwise exact int32.
class StackedProduct {
 public:
  struct Input {
    const ir::Tensor& like;  // for its type and quantization
    int64_t rows;
    bool asymmetric;  // hybrid only
  };

  StackedProduct() = default;
  // A null matrix or bias is zeros; with only null matrices the product is empty.
  StackedProduct(const Input& input, WeightList matrices, WeightList biases, int threads, FloatRange clamp = {});

  explicit operator bool() const { return static_cast<bool>(step_); }
  size_t scratch_bytes() const { return step_.scratch_bytes(); }
  void run(const void* input, void* sums, std::byte* scratch, ThreadPool& pool) const {
    step_.run({input}, sums, scratch, pool);
  }

 private:
  steps::InnerStep step_;
};

// A copy of float32 weights, or the real values of 8-bit ones; empty for null.
Buffer real_weights(const ir::Tensor* weights);

// The "fused_activation_function" option.
compute::GateActivation gate_activation(const Node& node);
// Checks a variable that holds `count` values for each batch entry.
void expect_state(const Tensor& state, DType type, int64_t batch, int64_t count, std::string_view role);

}  // namespace fastlite::kernels
