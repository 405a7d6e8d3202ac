#pragma once

#include <memory>

#include "steps/step.h"

namespace fastlite::steps {

// Whether it is a product, a pool or a reduction of float16 tensors. Those have no loops of their own.
bool runs_widened(const ir::Op& op);
// Runs such an operator on float32 copies of its tensors, and rounds the result once.
std::unique_ptr<Step> compile_widened(const ir::Op& op, const Setup& setup);

}  // namespace fastlite::steps
