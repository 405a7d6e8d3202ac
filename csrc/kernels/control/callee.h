#pragma once

#include <cstdint>
#include <optional>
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
  // The argument that a result may overwrite, as the subgraph is now planned.
  std::optional<size_t> updated_argument(size_t result) const;
  // The tensors may overlap. Without results, the outputs stay in the subgraph.
  void call(Tensors arguments, Tensors results);

 private:
  Subgraph* subgraph_;
  std::vector<bool> read_;  // by input
  std::vector<std::byte*> lent_inputs_;
  std::vector<std::byte*> lent_outputs_;
};

}  // namespace fastlite::kernels
