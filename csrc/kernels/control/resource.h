#pragma once

#include "core/context.h"
#include "core/kernel.h"
#include "kernels/support/checks.h"

// A resource tensor holds the number of a slot in the State.
namespace fastlite::kernels {

inline void expect_handle(const Tensor& handle) {
  expect_type(handle, {DType::kResource, DType::kInt32}, "the handle");
  FL_CHECK(handle.elements() == 1, "the handle has shape ", handle.shape, "; expected a single value");
}

// Gives the handle of the slot with a fixed name.
class HandleKernel : public Kernel {
 public:
  HandleKernel(const Node& node, const std::string& name, const Shape& shape)
      : handle_(node.context().state.handle(name)), shape_(shape) {}

  void infer(Node& node) override {
    node.expect_counts(0, 1);
    node.output().shape = shape_;
    expect_handle(node.output());
  }
  void eval(Node& node) override { *node.output().as<int32_t>() = handle_; }

 protected:
  int32_t handle_;

 private:
  Shape shape_;
};

}  // namespace fastlite::kernels
