#pragma once

#include <memory>

#include "steps/fusion.h"
#include "steps/gemm/geometry.h"

namespace fastlite::steps::gemm {

// Whether it is a FullyConnected whose weights have a scale for each block of their depth, or are many and
// narrower than bytes.
bool suits_blockwise_step(const ir::Op& op);
std::unique_ptr<Step> make_blockwise_step(const ir::Op& op, const Geometry& geometry, FloatRange clamp,
                                          const Setup& setup, const Fusion& fusion);

}  // namespace fastlite::steps::gemm
