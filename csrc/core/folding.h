#pragma once

#include "core/kernel_step.h"

namespace fastlite {

// Whether an inferred node's outputs can be computed without running the graph.
bool is_foldable(const KernelStep& step);

// Turns the node's outputs into constants. Plans and clones that fold the same constants share the results, and a large
// result is computed only when it is read, so that weights can be expanded, packed and dropped one at a time.
void fold(const KernelStep& step);

}  // namespace fastlite
