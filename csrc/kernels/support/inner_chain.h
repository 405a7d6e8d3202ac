#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>
#include <vector>

#include "core/kernel.h"
#include "kernels/support/inner_step.h"

namespace fastlite::kernels {

// Float32 inner steps that run one after another, from a node's inputs through its scratch to its one output.
class InnerChain {
 public:
  struct Value {
    ir::Tensor tensor;
    const Tensor* input = nullptr;  // if it is the node's
    size_t offset = 0;              // in the scratch otherwise

    Value reshaped(const Shape& shape) const {
      Value view = *this;
      view.tensor.shape = shape;
      return view;
    }
  };

  explicit InnerChain(int threads = 1) : threads_(threads) {}

  static Value input(const Tensor& tensor) { return {tensor, &tensor}; }
  static Value constant(const Shape& shape, std::span<const float> values);

  // The last step that is added writes the output.
  Value unary(const ir::Attributes& attributes, const Value& a) { return add(attributes, {&a}, a.tensor.shape); }
  Value binary(const ir::Attributes& attributes, const Value& a, const Value& b, const Shape& result) {
    return add(attributes, {&a, &b}, result);
  }
  Value scaled(const Value& a, float factor);
  Value transposed(const Value& a, std::initializer_list<int> permutation);
  // Rows times the transpose of `weights`.
  Value product(const Value& rows, const Value& weights, FloatRange clamp = {});

  size_t scratch_bytes() const { return layout_.bytes() + step_scratch_bytes_; }
  void run(const Node& node) const;

 private:
  struct Place {
    const Tensor* input = nullptr;
    size_t offset = 0;
  };
  struct Link {
    InnerStep step;
    Place a, b;
    size_t result;
  };

  Value add(const ir::Attributes& attributes, std::initializer_list<const Value*> operands, const Shape& result);

  int threads_;
  std::vector<Link> links_;
  ScratchLayout layout_;
  size_t step_scratch_bytes_ = 0;
};

}  // namespace fastlite::kernels
