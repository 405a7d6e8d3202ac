#pragma once

#include <memory>
#include <vector>

#include "base/constant.h"
#include "base/dtype.h"
#include "base/quantization.h"
#include "base/shape.h"

namespace fastlite::ir {

// All that is known of a tensor before it has memory. Elements are dense and row-major.
struct Tensor {
  int index = -1;  // in its subgraph; -1 for one that a delegate made up
  DType type = DType::kFloat32;
  Shape shape;
  const Quantization* quantization = &kNoQuantization;
  std::shared_ptr<const Constant> constant;  // stored or folded; null if computed at run time
  // The constant that this one was widened from by DEQUANTIZE, which a step may read instead.
  std::shared_ptr<const Tensor> narrow{};

  int64_t elements() const { return shape.elements(); }
  bool quantized() const { return !quantization->empty(); }
  float scale() const { return quantization->scale(); }
  int32_t zero_point() const { return quantization->zero_point(); }
};

using Tensors = std::vector<const Tensor*>;

inline size_t bytes_of(const Tensor& tensor) { return byte_size(tensor.type, tensor.shape); }
// Whether both hold the same real value in the same bytes.
inline bool same_encoding(const Tensor& a, const Tensor& b) {
  return a.type == b.type && *a.quantization == *b.quantization;
}

}  // namespace fastlite::ir
