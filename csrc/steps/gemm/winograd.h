#pragma once

#include <memory>

#include "steps/fusion.h"

namespace fastlite::steps::gemm {

// A float 3x3 convolution with fewer multiplications, for an ungrouped Conv with constant weights and bias. Null unless
// it is faster than the plain product, and the setup allows other rounding than the reference's.
std::unique_ptr<Step> make_tiled_winograd(const ir::Op& op, const Setup& setup, const Fusion& fusion);

}  // namespace fastlite::steps::gemm
