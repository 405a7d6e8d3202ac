#pragma once

#include <cstddef>

namespace fastlite::compute {

// Divides each element by (bias + alpha * s)^beta, where s sums the squares of the channels within `radius` of it.
struct ResponseNormalization {
  int channels;
  int radius;  // at most `channels`
  float bias, alpha, beta;

  size_t block_pixels() const;
  size_t scratch_bytes() const;
};

void normalize_responses(const ResponseNormalization& normalization, const float* input, float* output, size_t pixels,
                         std::byte* scratch);

}  // namespace fastlite::compute
