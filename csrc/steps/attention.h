#pragma once

#include <memory>
#include <span>

#include "steps/step.h"

namespace fastlite::steps {

// The queries, the keys and the values.
inline constexpr size_t kProductInputs = 3;

// `ops` are a float32 BatchMatMul, elementwise operators that can join a program, a Softmax and another BatchMatMul,
// each on the result of the one before. Neither product transposes its left side. The step takes some queries of one
// head at a time through them all, so the whole matrix of scores never exists. Its arguments are `inputs`: those of the
// products, then the other operands.
std::unique_ptr<Step> compile_attention(std::span<const ir::Op> ops, std::span<const ir::Tensor* const> inputs,
                                        const Setup& setup);

}  // namespace fastlite::steps
