#pragma once

#include <cstdint>

#include "base/fixed_point.h"

// The fixed-point approximations that define the reference's results. Qm has m integer bits and 31 - m of fraction.
namespace fastlite {

// From Q5, not positive, to Q0.
int32_t exp_of_negative(int32_t x);
// From Q12, at least 1, to Q5.
int32_t log_of_sum(int32_t x);
// For a positive integer. The mantissa need not be normalized.
Multiplier reciprocal(int32_t x);
// For an integer that is not negative; 0 counts as 1.
Multiplier inverse_sqrt(int32_t x);

}  // namespace fastlite
