#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "core/kernel.h"

namespace fastlite::kernels {

// Of the custom operator, and of the composite that means the same.
inline constexpr std::string_view kAttentionName = "odml.scaled_dot_product_attention";

// `options` is a FlexBuffers map.
std::unique_ptr<Kernel> make_attention(std::span<const uint8_t> options);

}  // namespace fastlite::kernels
