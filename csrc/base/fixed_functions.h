#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/fixed_point.h"

// The fixed-point approximations that define the reference's results. Qm has m integer bits and 31 - m of fraction.
namespace fastlite {
namespace fixed_math {

inline constexpr int32_t kLargest = std::numeric_limits<int32_t>::max();

constexpr int32_t fixed(double value, int integer_bits = 0) {
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): the values are positive, and lround is not constexpr
  return static_cast<int32_t>(value * static_cast<double>(int64_t{1} << (31 - integer_bits)) + 0.5);
}

inline constexpr int32_t kRootHalf = fixed(0.7071067811865476);

// doubling_high_multiply for factors that are not both -1, which spares the saturation.
inline int32_t times(int32_t a, int32_t b) { return static_cast<int32_t>((int64_t{a} * b + (1 << 30)) >> 31); }
// Saturates. It stays in 32 bits, of which a vector holds twice as many.
inline int32_t shift_left(int32_t value, int bits) {
  return value > kLargest >> bits ? kLargest : std::max(value, ~kLargest >> bits) << bits;
}
inline int leading_zeros(int32_t value) { return std::countl_zero(static_cast<uint32_t>(value)); }

// 1 / (1 + x) in Q0 for x in [0, 1), by Newton's method in Q2.
inline int32_t inverse_of_one_plus(int32_t x) {
  const int32_t half_divisor = (x >> 1) + fixed(0.5);
  int32_t estimate = fixed(48.0 / 17, 2) + times(half_divisor, -fixed(32.0 / 17, 2));
  for (int i = 0; i < 3; ++i) estimate += 4 * times(estimate, fixed(1, 2) - times(half_divisor, estimate));
  return shift_left(estimate, 1);
}

}  // namespace fixed_math

// From Q5, not positive, to Q0.
int32_t exp_of_negative(int32_t x);
// For an integer that is not negative; 0 counts as 1.
Multiplier inverse_sqrt(int32_t x);

// For a positive integer. The mantissa need not be normalized. It is inline, so that loops over it become vectors.
inline Multiplier reciprocal(int32_t x) {
  using namespace fixed_math;
  const int zeros = leading_zeros(x);
  return {inverse_of_one_plus(static_cast<int32_t>(static_cast<uint32_t>(x) << zeros) & kLargest), zeros - 31};
}

// value * factor for a 64-bit sum: the mantissa is cut to 16 bits, and the product is rounded once.
inline int32_t apply_wide_multiplier(int64_t value, Multiplier factor) {
  const int64_t mantissa = std::min<int64_t>((int64_t{factor.mantissa} + 0x8000) >> 16, 0x7FFF);
  const auto product = static_cast<int64_t>(static_cast<uint64_t>(value) * mantissa);
  return saturate<int32_t>(((product >> (std::max(15 - factor.shift, 1) - 1)) + 1) >> 1);
}

}  // namespace fastlite
