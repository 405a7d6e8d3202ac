#pragma once

#include <cstddef>
#include <span>

#include "core/tensor.h"

namespace fastlite {

class Subgraph;

// A caller's memory for a subgraph's inputs and outputs, by position. Each block has its tensor's planned size, and
// kReadSlack behind it. A null pointer, or a list that ends early, leaves a tensor in its own memory, as strings and
// dynamic outputs must be. Blocks may overlap in any way: inputs are read as they were, and later outputs win.
struct Loan {
  std::span<std::byte* const> inputs;
  std::span<std::byte* const> outputs;
};

// While it lives, a subgraph's inputs and outputs may lie in their caller's memory. The plan must not change meanwhile.
class Borrower {
 public:
  explicit Borrower(Subgraph& subgraph) : subgraph_(subgraph) {}
  Borrower(const Borrower&) = delete;
  Borrower& operator=(const Borrower&) = delete;
  ~Borrower();

  // Whether the tensor may lie elsewhere, and that is cheaper than a copy.
  bool can_borrow(const Tensor& tensor) const;
  void borrow(Tensor& tensor, std::byte* memory);

  // Before a run: borrows what is safe to, and copies the other inputs.
  void take(const Loan& loan);
  // After it: copies the other outputs.
  void repay(const Loan& loan) const;

 private:
  bool can_write_directly(const Loan& loan, size_t output) const;
  bool is_overwritten(const Loan& loan, size_t input) const;

  Subgraph& subgraph_;
  bool borrowed_ = false;
};

}  // namespace fastlite
