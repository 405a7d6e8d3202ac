#pragma once

#include <memory>
#include <optional>

#include "steps/step.h"

// Steps for the forms that the fast ones leave out: rare formats of weights, and sums that 32 bits may not hold. Such
// an operator is never shown to a delegate.
namespace fastlite::steps {

// What a constant's values allow. Hold it, so that other plans need not read the constant again.
struct SumBound;

// For the operators with weights, and BatchMatMul.
bool needs_general_product(const ir::Op& op, std::shared_ptr<const SumBound>& bound);
std::unique_ptr<Step> compile_general_product(const ir::Op& op, const Setup& setup);

// The index of the matrix that an operand of BatchMatMul gives to the output's matrix of that index.
int64_t broadcast_matrix(const Shape& operand, const Shape& output, int64_t index);

// Inputs rounded to 4 bits, with a power of two as the scale of each block of a row.
struct Int4Inputs {
  static constexpr int kBlock = 32;
  float dilation = 0;  // how many steps past 7 a block's largest magnitude may lie
};
// Sums in double precision, straight from the stored weights.
std::unique_ptr<Step> compile_exact_product(const ir::Op& op, const Setup& setup, std::optional<Int4Inputs> int4 = {});

// Whether it is an average of so many integers that their sum may not fit 32 bits.
bool is_long_average(const ir::Op& op);
// An average or L2 pool in double precision. With `counts_padding`, padding takes part as zeros.
std::unique_ptr<Step> compile_exact_pool(const ir::Op& op, bool counts_padding);

}  // namespace fastlite::steps
