#pragma once

#include <cstddef>

// Products of float matrices where they lie, for those that are read too seldom to repay packing.
namespace fastlite::compute {

// sums[row][column] is the sum over the steps of left[row][step] * right[step][column]. Strides count floats. Either
// `right_column` is 1, or both `left_step` and `right_step` are.
struct StridedProduct {
  const float* left = nullptr;
  ptrdiff_t left_row = 0;
  ptrdiff_t left_step = 1;
  const float* right = nullptr;
  ptrdiff_t right_step = 1;
  ptrdiff_t right_column = 1;
  float* sums = nullptr;  // each row is aligned, and has room for whole vectors
  ptrdiff_t sums_row = 0;
  int rows = 0;
  int steps = 0;
  int columns = 0;
  bool adds = false;    // to what `sums` holds; only where `right_column` is 1
  ptrdiff_t ahead = 0;  // unless 0, from `right` to a matrix like it, to fetch meanwhile
};

void multiply_strided(const StridedProduct& product);

}  // namespace fastlite::compute
