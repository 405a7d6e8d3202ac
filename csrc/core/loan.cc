#include "core/loan.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "core/subgraph.h"

namespace fastlite {
namespace {

// Below this a copy costs less than a schedule's setting up for a new address.
constexpr size_t kSmallestLoan = 1024;

bool overlap(const std::byte* a, size_t a_bytes, const std::byte* b, size_t b_bytes) {
  return a != nullptr && b != nullptr && std::less()(a, b + b_bytes) && std::less()(b, a + a_bytes);
}

void copy_unless_same(const std::byte* from, std::byte* to, size_t bytes) {
  if (from != to && bytes > 0) std::memmove(to, from, bytes);
}

}  // namespace

Borrower::~Borrower() {
  if (!borrowed_) return;
  for (const int index : subgraph_.plan().persistent) {
    Tensor& tensor = subgraph_.tensor(index);
    tensor.data = tensor.owner->data();
  }
}

bool Borrower::can_borrow(const Tensor& tensor) const {
  return tensor.bytes >= kSmallestLoan && tensor.storage == Storage::kPersistent && tensor.type != DType::kString &&
         !tensor.source->is_variable && !subgraph_.context().settings.preserve_all_tensors;
}

void Borrower::borrow(Tensor& tensor, std::byte* memory) {
  tensor.data = memory;
  borrowed_ = true;
}

// An output that is also an input is never written, so both must be the same block.
bool Borrower::can_write_directly(const Loan& loan, size_t output) const {
  const Tensor& tensor = subgraph_.output(output);
  std::byte* const memory = loan.outputs[output];
  if (memory == nullptr || !can_borrow(tensor) || std::ranges::count(subgraph_.source().outputs, tensor.index) > 1) {
    return false;
  }
  const int input = subgraph_.input_position(tensor.index);
  if (input >= 0 && (input >= std::ssize(loan.inputs) || loan.inputs[input] != memory)) return false;
  for (size_t other = 0; other < loan.outputs.size(); ++other) {
    if (other != output && overlap(memory, tensor.bytes, loan.outputs[other], subgraph_.output(other).bytes))
      return false;
  }
  return true;
}

// By anything but its own update in place.
bool Borrower::is_overwritten(const Loan& loan, size_t input) const {
  const Tensor& tensor = subgraph_.input(input);
  for (size_t position = 0; position < subgraph_.source().outputs.size(); ++position) {
    const Tensor& output = subgraph_.output(position);
    if (!overlap(loan.inputs[input], tensor.bytes, output.data, output.bytes)) continue;
    if (output.data != loan.inputs[input] || subgraph_.plan().updated_inputs[position] != tensor.index) return true;
  }
  return false;
}

void Borrower::take(const Loan& loan) {
  for (size_t output = 0; output < loan.outputs.size(); ++output) {
    if (can_write_directly(loan, output)) borrow(subgraph_.output(output), loan.outputs[output]);
  }
  for (size_t input = 0; input < loan.inputs.size(); ++input) {
    Tensor& tensor = subgraph_.input(input);
    std::byte* const memory = loan.inputs[input];
    if (memory == nullptr || subgraph_.input_position(tensor.index) != static_cast<int>(input)) continue;
    if (can_borrow(tensor) && std::ranges::count(subgraph_.source().outputs, tensor.index) == 0 &&
        !is_overwritten(loan, input)) {
      borrow(tensor, memory);
    } else {
      copy_unless_same(memory, tensor.data, tensor.bytes);
    }
  }
}

void Borrower::repay(const Loan& loan) const {
  for (size_t output = 0; output < loan.outputs.size(); ++output) {
    const Tensor& tensor = subgraph_.output(output);
    if (loan.outputs[output] != nullptr) copy_unless_same(tensor.data, loan.outputs[output], tensor.bytes);
  }
}

}  // namespace fastlite
