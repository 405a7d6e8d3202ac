#pragma once

#include <cstdint>

namespace fastlite::compute {

// Multiplies and adds, in float32 or on bytes, without touching memory, and returns how many it did. Timing it gives
// one core's peak under the instruction set in use.
int64_t spin_multiply_adds(bool bytes, int rounds);

}  // namespace fastlite::compute
