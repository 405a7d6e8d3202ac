#pragma once

#include <memory>

#include "compute/reduction/accumulate.h"
#include "core/kernel.h"

namespace fastlite::kernels {

// {tensor, points, updates}: a copy of the tensor with the updates. Of several to one point, kReplace takes the last.
std::unique_ptr<Kernel> make_tensor_scatter(compute::Combine combine);

}  // namespace fastlite::kernels
