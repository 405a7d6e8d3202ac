#pragma once

#include <cstddef>

// Means, and sums of the squared distances from them, of floats that are read from memory once. Where `means` is null
// the distances are from zero.
namespace fastlite::compute {

// Of each row. The sums of squares are multiplied by `factor`.
void row_moments(const float* input, size_t rows, size_t depth, float factor, float* means, float* squares);
// Of each column. The rows should fit in the cache.
void column_moments(const float* input, size_t rows, size_t columns, float* means, float* squares);

// Divides each row by the root of `epsilon` plus `factor` times its sum of squares, and multiplies it by `gains`
// unless that is null.
void normalize_rms(const float* input, size_t rows, size_t depth, float factor, float epsilon, const float* gains,
                   float* output);

}  // namespace fastlite::compute
