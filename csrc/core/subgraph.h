#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/context.h"
#include "core/loan.h"
#include "core/plan.h"
#include "core/tensor.h"

namespace fastlite {

// One graph of a model, with a plan for each of the input shapes that it has lately run at.
class Subgraph {
 public:
  Subgraph(Context& context, int index);
  ~Subgraph();

  Context& context() const { return context_; }
  int index() const { return index_; }
  const model::Subgraph& source() const { return context_.model->subgraphs[index_]; }
  // The plan in use; before the first allocation it has the stored shapes and no memory. References into it, tensors
  // included, last until `allocate` or `replan` changes the plan.
  Plan& plan() const { return *plan_; }
  Tensor& tensor(int index) const { return plan_->tensors[index]; }
  Tensor& input(size_t position) const { return tensor(source().inputs[position]); }
  Tensor& output(size_t position) const { return tensor(source().outputs[position]); }
  // A tensor's position among the inputs (the last, if it is listed twice), or -1.
  int input_position(int index) const { return input_positions_[index]; }
  // A tensor's shape, counting a resize that is not yet allocated.
  const Shape& shape(int index) const;

  // Takes effect at `allocate`; the same shape changes nothing. Throws ValueError unless the tensor is an input.
  void resize_input(int index, const Shape& shape);
  // Returns to the plan in use, if it can still run, with its variables as they are.
  void cancel_resize();
  // From the next `allocate` on, that input is a dynamic tensor: it changes shape without a new plan.
  void make_dynamic(size_t position);
  bool allocated() const { return allocated_; }
  // Does nothing if allocated. Otherwise resets the variable tensors; inputs that kept their shapes keep their values.
  // After an error it can be resized and allocated again.
  void allocate();
  void invoke();
  // Runs on the caller's memory. Afterwards the tensors that were lent some are back in their own, without its values.
  void invoke(const Loan& loan);
  void reset_variables();
  // As `expand_call` (core/inference.h). It leaves this subgraph's own plan alone.
  std::shared_ptr<const ir::Expansion> expand(std::span<Tensor* const> arguments, std::span<Tensor* const> results);

  // Plans again, after a change of delegates, preserving inputs, outputs and variables. Before allocation it only shows
  // what the user's delegates claim.
  void replan();

 private:
  std::byte* reserve_arena();
  void trim_arena();
  std::unique_ptr<Plan> make_plan(PlanStage stage);
  std::unique_ptr<Plan> take_spare_plan();
  std::unique_ptr<Plan> activate(std::unique_ptr<Plan> plan);
  void keep_spare_plan(std::unique_ptr<Plan> plan);

  Context& context_;
  int index_;
  std::vector<int> input_positions_;  // by tensor
  PlanRequest request_;
  DelegateStates delegate_states_;  // declared before the plans, which it must outlive
  std::unique_ptr<Plan> plan_;
  std::vector<std::unique_ptr<Plan>> spare_plans_;  // the most recent last
  bool allocated_ = false;
  bool busy_ = false;
};

}  // namespace fastlite
