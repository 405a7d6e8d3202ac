#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compute/elementwise/gated.h"
#include "steps/gemm/matrix.h"

namespace fastlite::steps::gemm {

// Fully connected layers on one input, which they quantize alike.
struct Projections {
  std::vector<Layer> layers;
  // If set, there are two layers with like weights, and one output: the activation of the first times the second.
  std::optional<compute::Gate> gate;
  bool streams = false;  // the weights will have left the caches between two runs
};

// The step's inputs are the layers' input, and then each one's weights, bias and residual.
std::unique_ptr<Step> compile_projections(const Projections& projections, const Setup& setup);

// For a product of rows by weights of [channels, depth]. Null where the plain product is the best.
std::unique_ptr<Step> make_matrix_step(const Layer& layer, const Setup& setup);

}  // namespace fastlite::steps::gemm
