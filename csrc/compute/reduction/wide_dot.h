#pragma once

#include <cstddef>

namespace fastlite::compute {

// The sum of products, in double precision: exact for whole numbers while it stays under 2^53.
double wide_dot(const float* a, const float* b, size_t count);

// Replaces each value with `(value - zero_point) * scale`.
void shift_and_scale(float* values, size_t count, float zero_point, float scale);

}  // namespace fastlite::compute
