#pragma once

#include "base/operations.h"
#include "compute/elementwise/map.h"
#include "compute/epilogue/epilogue.h"

// Maps on quantized int16 values with no zero point, in one pass.
namespace fastlite::compute {

Map saturating_negation();
// Rounds the product to even, and saturates. The factor's size must be below kLargestInt16Factor.
inline constexpr float kLargestInt16Factor = 0x1p15F;
Map multiply_int16(float factor);
// Compares `a * a_scale` with `b * b_scale` in float32. `kind` is one of the four order comparisons.
Map order_int16(BinaryKind kind, float a_scale, float b_scale);

// Each operand is shifted right, with ties away from zero.
struct ShiftedSum {
  static constexpr int kMostBits = 15;
  int a_bits = 0;
  int b_bits = 0;
  bool subtracts = false;
  IntegerRange range;
};
Map shifted_sum(const ShiftedSum& parameters);

}  // namespace fastlite::compute
