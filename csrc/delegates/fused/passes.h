#pragma once

#include "delegates/fused/graph.h"

// Rewrites that keep the partition's outputs, each in a file of its own under passes/. fused_delegate.cc has their
// order.
namespace fastlite::fused {

// Turns copies that move nothing into reshapes, and merges chains of reshapes and of transposes.
void simplify_layout(Graph& graph);

// Makes zero padding part of the convolution after it, and SPACE_TO_BATCH around one its dilation.
void fold_into_windows(Graph& graph);

// Makes biases, activations and residual sums part of the convolution or matrix product before them.
void fuse_epilogues(Graph& graph);

}  // namespace fastlite::fused
