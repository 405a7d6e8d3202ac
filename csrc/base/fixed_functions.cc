#include "base/fixed_functions.h"

#include <array>

namespace fastlite {
namespace {

using namespace fixed_math;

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
