#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace fastlite {

// The function that FarmHash calls Fingerprint64, for keys of at least 4 bytes.
uint64_t fingerprint(std::span<const std::byte> key);

}  // namespace fastlite
