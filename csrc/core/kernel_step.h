#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/kernel.h"
#include "core/plan_step.h"
#include "core/registry.h"

namespace fastlite {

// A node on its builtin kernel.
class KernelStep final : public PlanStep {
 public:
  KernelStep(Node node, const Registration& registration);

  const Node& node() const { return node_; }
  const Registration& registration() const { return registration_; }

  // Sets the outputs' shapes. Where they cannot be known yet it marks the outputs dynamic and returns false.
  bool infer();
  std::optional<ir::Op> lower() const { return kernel_->lower(node_); }
  void prepare();
  void run() override;

  std::string_view name() const override { return node_.source().name; }
  std::string_view backend() const override { return "builtin"; }
  std::vector<int> nodes() const override { return {node_.index()}; }
  std::string describe() const override;
  std::span<Tensor* const> inputs() const override { return node_.inputs(); }
  std::span<Tensor* const> outputs() const override { return node_.outputs(); }
  bool is_view() const override { return registration_.traits.view; }
  size_t scratch_bytes() const override { return node_.scratch_bytes_; }
  void set_scratch(std::byte* scratch) override { node_.scratch_ = scratch; }

 private:
  void call_infer();
  void call_prepare();
  bool inference_holds() const;
  void infer_during_invoke();

  Node node_;
  const Registration& registration_;
  std::unique_ptr<Kernel> kernel_;

  // For a node whose shapes are found during invoke: what they were last inferred from.
  bool late_ = false;
  bool inferred_ = false;
  std::vector<Shape> input_shapes_;
  std::vector<std::byte> operand_bytes_;
  Buffer own_scratch_;
};

}  // namespace fastlite
