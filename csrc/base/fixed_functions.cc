#include "base/fixed_functions.h"

#include <array>
#include <bit>

namespace fastlite {
namespace {

constexpr int32_t kLargest = std::numeric_limits<int32_t>::max();

constexpr int32_t fixed(double value, int integer_bits = 0) {
  return static_cast<int32_t>(value * static_cast<double>(int64_t{1} << (31 - integer_bits)) + 0.5);
}

constexpr double kRoot2 = 1.4142135623730951;
constexpr double kFourthRoot2 = 1.189207115002721;
constexpr int32_t kRootHalf = fixed(kRoot2 / 2);

int32_t times(int32_t a, int32_t b) { return doubling_high_multiply(a, b); }
int32_t shift_left(int32_t value, int bits) { return saturate<int32_t>(int64_t{value} << bits); }
int32_t midpoint(int32_t a, int32_t b) { return static_cast<int32_t>((int64_t{a} + b + 1) / 2); }
int leading_zeros(int32_t value) { return std::countl_zero(static_cast<uint32_t>(value)); }

// 1 / (1 + x) in Q0 for x in [0, 1), by Newton's method in Q2.
int32_t inverse_of_one_plus(int32_t x) {
  const int32_t half_divisor = midpoint(x, kLargest);
  int32_t estimate = fixed(48.0 / 17, 2) + times(half_divisor, -fixed(32.0 / 17, 2));
  for (int i = 0; i < 3; ++i) estimate += shift_left(times(estimate, fixed(1, 2) - times(half_divisor, estimate)), 2);
  return shift_left(estimate, 1);
}

// In Q0 for x in [-1/4, 0): Taylor's series around -1/8.
int32_t exp_of_fraction(int32_t x) {
  constexpr int32_t kAtCentre = fixed(0.8824969025845955);
  const int32_t t = x + fixed(0.125);
  const int32_t square = times(t, t);
  const int32_t highest = rounding_shift_right(times(square, square), 2) + times(square, t);
  const int32_t curve = rounding_shift_right(times(highest, fixed(1.0 / 3)) + square, 1);
  return saturate<int32_t>(int64_t{kAtCentre} + times(kAtCentre, t + curve));
}

}  // namespace

int32_t exp_of_negative(int32_t x) {
  // e^(-1/4), e^(-1/2), e^-1 and so on, for the bits of the whole quarters.
  constexpr std::array kFactors{fixed(0.7788007830714049),   fixed(0.6065306597126334),  fixed(0.36787944117144233),
                                fixed(0.1353352832366127),   fixed(0.01831563888873418), fixed(0.00033546262790251185),
                                fixed(1.1253517471925912e-7)};
  constexpr int32_t kQuarter = fixed(0.25, 5);
  if (x == 0) return kLargest;
  const int32_t fraction = (x & (kQuarter - 1)) - kQuarter;
  int32_t result = exp_of_fraction(shift_left(fraction, 5));
  int64_t quarters = (int64_t{fraction} - x) / kQuarter;
  for (const int32_t factor : kFactors) {
    if ((quarters & 1) != 0) result = times(result, factor);
    quarters >>= 1;
  }
  return result;
}

int32_t log_of_sum(int32_t x) {
  // x = r * 2^power with r near 2^(-1/4). Of the two candidates, half an octave apart, the smaller r has not saturated.
  constexpr int kWorkingBits = 6;
  constexpr int32_t kOne = fixed(1, kWorkingBits);
  const int zeros = leading_zeros(x);
  const int other_zeros = leading_zeros(times(x, kRootHalf)) - 1;
  const int32_t r = std::min(shift_left(times(shift_left(x, zeros - 1), kRootHalf), 1), shift_left(x, other_zeros));
  const int32_t power = std::max((12 - zeros) * kOne + kOne / 4, (12 - other_zeros) * kOne - kOne / 4);

  // A rational function of the distance from that centre.
  constexpr int32_t kCentre = fixed(1 / kFourthRoot2);
  const int32_t q = 2 * (r - kCentre);
  const int32_t square = times(q, q);
  const int32_t numerator = times(q, r) + times(times(q, square), fixed(11.0 / 240 * kFourthRoot2));
  const int32_t inner = fixed(2 / kFourthRoot2 - kFourthRoot2) + q + times(fixed(kFourthRoot2 / 20), square);
  const int32_t excess = times(midpoint(r, kCentre), inner) + times(fixed(kFourthRoot2 / 4), q);
  const int32_t log_r = times(rounding_shift_right(numerator, kWorkingBits), inverse_of_one_plus(excess));
  return shift_left(times(power, fixed(0.6931471805599453)) + log_r, 1);
}

Multiplier reciprocal(int32_t x) {
  const int zeros = leading_zeros(x);
  return {inverse_of_one_plus(static_cast<int32_t>(static_cast<uint32_t>(x) << zeros) & kLargest), zeros - 31};
}

Multiplier inverse_sqrt(int32_t x) {
  if (x <= 1) return {kLargest, 0};
  // Powers of four bring x into [2^27, 2^29); five steps of Newton's method in Q3 follow.
  const int pairs = (leading_zeros(x) - 1) / 2 - 1;
  const int32_t normalized = pairs < 0 ? x >> 2 : x << (2 * pairs);
  const int32_t half = rounding_shift_right(normalized >> 1, 1);
  int32_t estimate = fixed(1, 3);
  for (int i = 0; i < 5; ++i) {
    const int32_t cube = shift_left(times(times(estimate, estimate), estimate), 6);
    estimate = shift_left(times(fixed(1.5, 3), estimate) - times(half, cube), 3);
  }
  const int shift = pairs - 11;
  return {times(estimate, kRootHalf) << std::max(shift, 0), std::min(shift, 0)};
}

}  // namespace fastlite
