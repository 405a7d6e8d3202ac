#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/dtype.h"
#include "base/fixed_point.h"
#include "compute/reduction/reduce.h"

namespace fastlite::compute {

// The reference's fixed-point softmax of 8-bit values, or its logarithm. The output has the input's type, or is int16.
struct ByteSoftmax {
  // `step` is the real exponent of one step of the input.
  ByteSoftmax(DType input_type, DType output_type, double step, bool takes_log);
  void run(const void* from, void* to, size_t rows, size_t depth) const;

  DType input;
  DType output;
  bool log;
  Reducer find_peaks;
  // All by the steps below the row's largest value.
  Multiplier to_exponent;             // Q5
  Multiplier to_steps;                // its inverse
  std::array<int32_t, 256> powers{};  // Q0
  std::array<int32_t, 256> terms{};   // Q12
  int32_t reach = 0;                  // values this far below the peak count for nothing
};

}  // namespace fastlite::compute
