#pragma once

#include <memory>
#include <span>

#include "steps/elementwise/broadcast.h"
#include "steps/step.h"

// Several elementwise operators with one output shape as one step. It takes a block at a time through all of them, so
// that what lies between them stays in the first cache.
namespace fastlite::steps {

inline constexpr size_t kMostProgramInputs = Broadcast::kMostOperands;
inline constexpr size_t kMostProgramOps = 48;

// True for operators that cannot fail and are not quantized, and for softmax over rows that fit in a block.
bool can_join_program(const ir::Op& op);

// A tensor that the operators read from elsewhere. It may be some channels of a wider one, which is then the argument.
struct ProgramInput {
  const ir::Tensor* tensor = nullptr;
  const ir::Tensor* argument = tensor;
  int first_channel = 0;
};

// `ops` are in running order.
std::unique_ptr<Step> compile_program(std::span<const ir::Op> ops, std::span<const ProgramInput> inputs,
                                      std::span<const ir::Tensor* const> outputs, const Setup& setup);

}  // namespace fastlite::steps
