#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/kernel.h"
#include "core/registry.h"
#include "ir/executable.h"

namespace fastlite {

// A node on its builtin kernel. Its arguments follow the node's, and only those in the arena are used.
class KernelStep final : public ir::Executable {
 public:
  KernelStep(Node node, const Registration& registration);

  const Node& node() const { return node_; }
  const Registration& registration() const { return registration_; }
  const Kernel& kernel() const { return *kernel_; }
  std::span<Tensor* const> inputs() const { return node_.inputs(); }  // null where absent
  std::span<Tensor* const> outputs() const { return node_.outputs(); }

  // Sets the outputs' shapes. Where they cannot be known yet it marks the outputs dynamic.
  void infer();
  bool knows_shapes() const { return !late_ && !node_.dynamic_outputs_; }
  void prepare();

  size_t scratch_bytes() const override { return node_.scratch_bytes_; }
  bool reads(size_t /*input*/) const override { return false; }
  std::optional<size_t> updated_input(size_t output) const override;
  void run(const ir::Arguments& arguments) override;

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
