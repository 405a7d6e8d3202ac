#pragma once

#include <cstddef>
#include <cstdint>

// A rotary embedding turns each pair of an element in a row's first half and the same one in its second.
namespace fastlite::compute {

// For each operand, in floats.
struct RotaryOffsets {
  ptrdiff_t input = 0;
  ptrdiff_t cosines = 0;
  ptrdiff_t sines = 0;
  ptrdiff_t output = 0;
};

struct RotaryRows {
  const float* input = nullptr;
  const float* cosines = nullptr;
  const float* sines = nullptr;
  float* output = nullptr;
  int64_t count = 0;
  RotaryOffsets pitches;
  int half = 0;
  int second_angles = 0;  // where a row's cosines and sines for its second half start: 0 or `half`
};

void rotate(RotaryRows rows);

}  // namespace fastlite::compute
