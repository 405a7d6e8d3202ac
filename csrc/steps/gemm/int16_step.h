#pragma once

#include <memory>

#include "steps/fusion.h"
#include "steps/gemm/geometry.h"

namespace fastlite::steps::gemm {

// A product of int16 inputs, with 64-bit sums. It fuses nothing but pitches.
std::unique_ptr<Step> make_int16_step(const ir::Op& op, const Geometry& geometry, const Setup& setup,
                                      const Fusion& fusion);

}  // namespace fastlite::steps::gemm
