#pragma once

#include <memory>

#include "steps/fusion.h"

// Float convolutions with fewer multiplications. Both take an ungrouped Conv with constant weights and bias, and
// return null unless they are faster than the plain product.
namespace fastlite::steps::gemm {

// For 3x3 filters with stride 1, on square tiles.
std::unique_ptr<Step> make_tiled_winograd(const ir::Op& op, const Setup& setup, const Fusion& fusion);
// For filters of 3 to 13 rows with a vertical stride of 1, along that axis alone.
std::unique_ptr<Step> make_vertical_winograd(const ir::Op& op, const Setup& setup, const Fusion& fusion);

}  // namespace fastlite::steps::gemm
