#pragma once

#include <algorithm>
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

// value * factor for a 64-bit sum: the mantissa is cut to 16 bits, and the product is rounded once.
inline int32_t apply_wide_multiplier(int64_t value, Multiplier factor) {
  const int64_t mantissa = std::min<int64_t>((int64_t{factor.mantissa} + 0x8000) >> 16, 0x7FFF);
  const auto product = static_cast<int64_t>(static_cast<uint64_t>(value) * mantissa);
  return saturate<int32_t>(((product >> (std::max(15 - factor.shift, 1) - 1)) + 1) >> 1);
}

}  // namespace fastlite
