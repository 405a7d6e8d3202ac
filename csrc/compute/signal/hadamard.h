#pragma once

#include <cstdint>

namespace fastlite::compute {

// The Walsh-Hadamard transform of each run of `size` values, a power of two, times `factor`. `count` is a multiple of
// it.
void hadamard_transform(const float* input, int64_t count, int size, float factor, float* output);

}  // namespace fastlite::compute
