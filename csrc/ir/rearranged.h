#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "ir/tensor.h"

namespace fastlite::ir {

// Fills zeroed memory from the bytes of each source (null for an absent one). It may be called long after its maker
// is gone, so it captures by value.
using Rearrangement = std::function<void(std::span<const std::byte* const> sources, std::byte* result)>;

// A constant computed from others, of which at least one is present. It is shared between plans and clones, and like
// its sources it leaves memory once packed. `key` covers whatever the rearrangement captures.
std::shared_ptr<const Constant> rearranged(std::span<const Tensor* const> sources, Key key, size_t bytes,
                                           Rearrangement rearrangement);

}  // namespace fastlite::ir
