#pragma once

#include "compute/epilogue.h"
#include "compute/map.h"

// Maps on quantized int16 values with no zero point, whose scales let them stay in lanes of 16 bits.
namespace fastlite::compute {

Map saturating_negation();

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
