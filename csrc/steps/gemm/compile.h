#pragma once

#include <memory>

#include "steps/fusion.h"
#include "steps/gemm/geometry.h"

namespace fastlite::steps::gemm {

// The step for a geometry, by the types of the operator's tensors.
std::unique_ptr<Step> compile_product(const ir::Op& op, Geometry geometry, const Setup& setup,
                                      const Fusion& fusion = {});

}  // namespace fastlite::steps::gemm
