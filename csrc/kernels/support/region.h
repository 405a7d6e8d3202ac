#pragma once

#include <optional>
#include <string_view>

#include "compute/reduction/accumulate.h"
#include "core/kernel.h"

namespace fastlite::kernels {

// The types that an Accumulator takes, for KernelTraits.
inline constexpr std::string_view kAccumulatedTypes =
    "float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool";

// By the name of an operator, or of one of REDUCE_WINDOW's functions.
std::optional<compute::Combine> combine_named(std::string_view name);
// What the subgraph named by an option does to two scalars: nothing but pick the second, or one simple operator.
compute::Combine region_combine(const Node& node, std::string_view option);

}  // namespace fastlite::kernels
