#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/op.h"

// Reads weights in the types that they are stored in.
namespace fastlite::steps {

// Elements `first + i * stride` for i below `count`.
struct WeightRun {
  int64_t first = 0;
  int64_t count = 0;
  int64_t stride = 1;
};

// From float32, float16 or bfloat16.
void read_weights(DType type, const std::byte* weights, WeightRun run, float* out);
// From int8, int4 or int2, and from uint8 less 128.
void read_weights(DType type, const std::byte* weights, WeightRun run, int8_t* out);

inline const ir::Tensor* optional_bias(const ir::Op& op) { return op.inputs.size() > 2 ? op.inputs[2] : nullptr; }

// The type to read an operator's weights as: hybrid operators take bytes as signed, whatever the file calls them.
inline DType weight_type(const ir::Tensor& input, const ir::Tensor& weights) {
  return input.type == DType::kFloat32 && weights.type == DType::kUInt8 ? DType::kInt8 : weights.type;
}

}  // namespace fastlite::steps
