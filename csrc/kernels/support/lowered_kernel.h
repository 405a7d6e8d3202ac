#pragma once

#include <initializer_list>
#include <memory>
#include <vector>

#include "core/kernel.h"
#include "ir/op.h"
#include "steps/step.h"

namespace fastlite::kernels {

// A kernel that runs its lowered form as a step: a subclass writes only `infer` and `lower`. One whose `lower`
// sometimes gives nothing (strings, say) overrides `eval` too, and asks `has_step`.
class LoweredKernel : public Kernel {
 public:
  void prepare(Node& node) override;
  bool reads(const Node& node, int input) const override;
  std::optional<size_t> updated_input(const Node& node, size_t output) const override;
  void eval(Node& node) override;

 protected:
  bool has_step() const { return step_ != nullptr; }
  // An operator on those of the node's inputs (null where absent, or for -1), and all of its outputs.
  static ir::Op make_op(const Node& node, const ir::Attributes& attributes, std::initializer_list<int> inputs = {0});
  static ir::Op make_op_on_all_inputs(const Node& node, const ir::Attributes& attributes);
  // For a `prepare` that compiles its own step, on the tensors of `op`.
  void adopt(Node& node, const ir::Op& op, std::unique_ptr<steps::Step> step);

 private:
  std::unique_ptr<steps::Step> step_;
  std::vector<const Tensor*> inputs_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
};

}  // namespace fastlite::kernels
