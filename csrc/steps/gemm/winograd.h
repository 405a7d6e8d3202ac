#pragma once

#include <memory>

#include "steps/fusion.h"
#include "steps/gemm/geometry.h"

namespace fastlite::steps::gemm {

// 3x3 convolutions with fewer multiplications, for an ungrouped Conv with constant weights and bias. Each gives null
// unless it is faster than the plain product.

// For floats, where the setup allows other rounding than the reference's.
std::unique_ptr<Step> make_tiled_winograd(const ir::Op& op, const Setup& setup, const Fusion& fusion);
// For bytes, or floats that are quantized to them. The sums are exact.
std::unique_ptr<Step> make_integer_winograd(const ir::Op& op, const Geometry& geometry, const Setup& setup,
                                            const Fusion& fusion);

}  // namespace fastlite::steps::gemm
