#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compute/epilogue/epilogue.h"
#include "ir/clamp.h"
#include "ir/executable.h"
#include "ir/op.h"
#include "steps/fusion.h"
#include "steps/step.h"

namespace fastlite::steps {

// Between 8-bit tensors.
compute::QuantizedAdd quantized_add(const ir::Tensor& own, const ir::Tensor& residual, const ir::Tensor& sum,
                                    FloatRange clamp, bool subtracts = false);

// The epilogue of an operator with weights (or a BatchMatMul) and what is fused into it. It owns the arrays. The
// rule follows from the operator's kind and types: int16 inputs need 64-bit sums, and compute::finish_wide_block.
class Epilogue {
 public:
  Epilogue(const ir::Op& op, const Setup& setup, const Fusion& fusion = {});
  Epilogue(const Epilogue&) = delete;
  Epilogue& operator=(const Epilogue&) = delete;

  const compute::Epilogue& get() const { return epilogue_; }
  // For pixel 0 of the output, and of the residual in argument 3.
  compute::Destination destination(const ir::Arguments& arguments) const {
    const void* residual = epilogue_.residual_channels > 0 ? arguments.inputs[3] : nullptr;
    const ptrdiff_t size = epilogue_.output_size;
    return {arguments.output<std::byte>(), size * static_cast<ptrdiff_t>(channels_),
            static_cast<const std::byte*>(residual), size * epilogue_.residual_channels};
  }

  // A hybrid operator's bias is added here, since its sums are integers. These start as zeros; fill them in.
  std::span<float> hybrid_bias() { return {bias_.data(), channels_}; }
  std::span<int32_t> hybrid_weight_sums() { return {weight_sums_.data(), channels_}; }

 private:
  void set_float_stages(FloatRange clamp, const Fusion& fusion);
  void set_hybrid_rescaling(const ir::Tensor& weights);
  void set_requantization(const ir::Op& op, Rounding rounding);
  void set_integer_stages(const ir::Op& op, const Fusion& fusion);
  void set_bounds(const ir::Op& op);

  compute::Epilogue epilogue_;
  size_t channels_;
  std::vector<float> scales_, bias_, slopes_, rectifying_scales_;
  std::vector<double> wide_scales_;
  std::vector<int32_t> mantissas_, shifts_, weight_sums_, bounded_until_;
  std::shared_ptr<const std::vector<int32_t>> magnitudes_;  // held, so that other plans need not read the weights
  std::optional<ByteTable> table_;
};

// How a hybrid operator quantizes its input.
compute::DynamicRule dynamic_rule(const ir::Op& op, Rounding rounding);

}  // namespace fastlite::steps
