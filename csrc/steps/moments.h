#pragma once

#include <cstdint>
#include <memory>

#include "steps/step.h"

namespace fastlite::steps {

// The statistics of a normalization, over the middle axis of a float32 array of [outer, length, inner].
struct Moments {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
  float factor = 1;      // of the sum of squares
  bool centred = false;  // the squares are of the distances from the mean
};

// The step's outputs are the sum of squares and, if centred, the mean.
std::unique_ptr<Step> compile_moments(const Moments& moments);

}  // namespace fastlite::steps
