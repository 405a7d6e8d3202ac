#include "ir/hybrid.h"

namespace fastlite::ir {

bool is_hybrid(const Op& op) {
  const bool has_weights = op.as<Conv>() != nullptr || op.as<DepthwiseConv>() != nullptr ||
                           op.as<TransposeConv>() != nullptr || op.as<FullyConnected>() != nullptr ||
                           op.as<BatchMatMul>() != nullptr;
  return has_weights && op.input().type == DType::kFloat32 && element_bits(op.input(1).type) <= 8;
}

bool is_hybrid_for_xnnpack(const Op& op) {
  if (!is_hybrid(op) || op.as<DepthwiseConv>() != nullptr) return false;
  const Tensor& weights = op.input(1);
  if (!weights.constant || weights.type == DType::kUInt8) return false;
  if (op.as<Conv>() != nullptr || op.as<TransposeConv>() != nullptr) return weights.type == DType::kInt8;
  return weights.shape.from_end(0) * int64_t{element_bits(weights.type)} % 8 == 0 &&
         !(weights.type == DType::kInt2 && weights.quantization->per_tensor());
}

bool is_hybrid_by_pixels(const Op& op) {
  const auto is_point = [](const Window& window) { return window.size == 1 && window.stride == 1; };
  const auto* conv = op.as<Conv>();
  return conv != nullptr && conv->groups == 1 && is_point(conv->y) && is_point(conv->x) && is_hybrid_for_xnnpack(op);
}

}  // namespace fastlite::ir
