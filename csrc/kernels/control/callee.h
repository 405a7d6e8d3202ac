#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/kernel.h"
#include "core/subgraph.h"

namespace fastlite::kernels {

using Tensors = std::span<Tensor* const>;

// The subgraphs that an operator calls: a WHILE's condition and body, an IF's branches for false and true, and so on.
std::vector<int64_t> called_subgraphs(const model::Operator& op);

// A subgraph as a control-flow operator sees it. Other nodes may call it too, at other shapes, so nothing about its
// plan is remembered from one `eval` to the next.
class Callee {
 public:
  explicit Callee(Subgraph& subgraph);

  Subgraph& subgraph() const { return *subgraph_; }
  bool reads(size_t position) const { return read_[position]; }

  // These throw unless the subgraph has as many inputs or outputs, of the same types.
  void expect_arguments(Tensors arguments) const;
  void expect_results(Tensors results) const;

  // Allocates the subgraph for the shapes of the arguments that it reads.
  void fit(Tensors arguments) const;
  void call(Tensors arguments, Tensors results) const;

 private:
  Subgraph* subgraph_;
  std::vector<bool> read_;  // by input
};

// While it lives, a subgraph's inputs and outputs may lie in their caller's tensors, which spares copying them.
class Loans {
 public:
  explicit Loans(Subgraph& subgraph)
      : subgraph_(subgraph), allowed_(!subgraph.context().settings.preserve_all_tensors) {}
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;
  ~Loans() { settle(); }

  // Gives an input that the subgraph will not change the argument's value.
  void pass(const Tensor& argument, Tensor& input);
  // Has the subgraph write an output straight into the result, where it can.
  void receive(Tensor& output, Tensor& result);
  // Returns the tensors to their own memory. Call it before the subgraph's plan changes.
  void settle();

 private:
  bool can_borrow(const Tensor& tensor) const;

  Subgraph& subgraph_;
  bool allowed_;
  bool outstanding_ = false;
};

}  // namespace fastlite::kernels
