#pragma once

#include <memory>
#include <optional>

#include "kernels/support/lowered_kernel.h"
#include "steps/general/general.h"

namespace fastlite::kernels {

// An operator with weights. It is lowered if the fast steps take it, and otherwise runs here on a general one.
class ProductKernel : public LoweredKernel {
 public:
  std::optional<ir::Op> lower(const Node& node) const override {
    ir::Op op = form(node);
    if (steps::needs_general_product(op, bound_)) return std::nullopt;
    return op;
  }

  void prepare(Node& node) override {
    if (lower(node)) return LoweredKernel::prepare(node);
    const ir::Op op = form(node);
    adopt(node, op, steps::compile_general_product(op, {.threads = node.pool().threads()}));
  }

 protected:
  virtual ir::Op form(const Node& node) const = 0;

 private:
  mutable std::shared_ptr<const steps::SumBound> bound_;
};

}  // namespace fastlite::kernels
