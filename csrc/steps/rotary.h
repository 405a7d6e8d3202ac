#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "compute/elementwise/rotary.h"
#include "steps/step.h"

namespace fastlite::steps {

struct Rotary {
  struct Axis {
    int64_t size = 1;
    compute::RotaryOffsets strides;
  };
  std::vector<Axis> rows;  // there is one for each combination of indices
  int half = 0;
  bool repeats_angles = false;  // the cosines and sines have whole rows, and not halves
};

// The step's inputs are the rows, the cosines and the sines.
std::unique_ptr<Step> compile_rotary(Rotary rotary);

}  // namespace fastlite::steps
