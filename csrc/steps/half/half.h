#pragma once

#include <memory>

#include "steps/fusion.h"

// Steps that compute in half precision. Their input, output and residual may each be float16
// or float32.
namespace fastlite::steps {

// Whether the processor can run them.
bool has_half_precision();

// Whether `compile_half` takes that float32 operator: a product with constant weights, or a max pool.
bool suits_half_precision(const ir::Op& op);

std::unique_ptr<Step> compile_half(const ir::Op& op, const Setup& setup, const Fusion& fusion);

}  // namespace fastlite::steps
