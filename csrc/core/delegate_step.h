#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/context.h"
#include "core/plan_step.h"
#include "ir/executable.h"
#include "ir/graph.h"

namespace fastlite {

// A partition on its delegate.
class DelegateStep final : public PlanStep {
 public:
  // `tensors` are the subgraph's, and `index` is the DELEGATE node's.
  DelegateStep(Context& context, int index, std::string delegate, const ir::Partition& partition,
               std::span<Tensor> tensors, std::unique_ptr<ir::Executable> executable);

  void run() override;

  std::string_view name() const override { return "DELEGATE"; }
  std::string_view backend() const override { return delegate_; }
  std::vector<int> nodes() const override { return nodes_; }
  std::string describe() const override;
  std::span<Tensor* const> inputs() const override { return inputs_; }
  std::span<Tensor* const> outputs() const override { return outputs_; }
  size_t scratch_bytes() const override { return executable_->scratch_bytes(); }
  void set_scratch(std::byte* scratch) override { scratch_ = scratch; }

 private:
  Context& context_;
  int index_;
  std::string delegate_;
  std::vector<int> nodes_;
  std::unique_ptr<ir::Executable> executable_;
  std::vector<Tensor*> inputs_;
  std::vector<Tensor*> outputs_;
  std::vector<size_t> moving_inputs_;  // those that are not constants
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
  std::byte* scratch_ = nullptr;
};

}  // namespace fastlite
