#pragma once

#include <memory>

#include "steps/gemm/geometry.h"
#include "steps/step.h"

namespace fastlite::steps::gemm {

// A matrix product of float16 tensors, computed in float32.
std::unique_ptr<Step> make_float16_step(const ir::Op& op, Geometry geometry, ir::Clamp clamp, const Setup& setup);

}  // namespace fastlite::steps::gemm
