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
// All of an RMS normalization of rows. The step's inputs are the rows, and one row of gains or null.
std::unique_ptr<Step> compile_rms_normalization(const Moments& moments, float epsilon);

}  // namespace fastlite::steps
