#pragma once

#include <optional>
#include <vector>

#include "compute/movement/strided_copy.h"
#include "kernels/support/elements.h"
#include "kernels/support/lowered_kernel.h"

// Two bases for operators that move elements without looking at them, and so work for every type.
namespace fastlite::kernels {

// Has a lowered form. Strings and packed integers go through the same step, unpacked.
class MovingKernel : public LoweredKernel {
 public:
  std::optional<ir::Op> lower(const Node& node) const override;
  void prepare(Node& node) override;
  void eval(Node& node) override;

 protected:
  // The lowered form, whatever the type.
  virtual ir::Op form(const Node& node) const = 0;

 private:
  struct Unpacked {
    std::unique_ptr<steps::Step> step;
    std::vector<const Tensor*> inputs;
    std::vector<Elements> elements;  // the inputs', then the outputs'
    std::vector<const void*> input_data;
    std::vector<void*> output_data;
  };
  Unpacked unpacked_;
};

// Fills its output with one strided copy of an input.
class CopyingKernel : public Kernel {
 public:
  void prepare(Node& node) final;
  void eval(Node& node) final;

 protected:
  explicit CopyingKernel(int source = 0) : source_(source) {}
  virtual compute::StridedCopy plan(const Node& node, size_t element_bytes) const = 0;
  // The element of the source where the copy starts; asked at each invocation.
  virtual int64_t start(const Node& /*node*/) { return 0; }

 private:
  int source_;
  int64_t element_bytes_ = 0;
  compute::StridedCopy copy_;
  Elements input_;
  Elements output_;
};

}  // namespace fastlite::kernels
