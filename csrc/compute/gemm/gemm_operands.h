#pragma once

#include <cstddef>
#include <cstdint>

#include "compute/gemm/gemm.h"

// Brings weights and inputs into the forms that gemm.h reads.
namespace fastlite::compute {

// One vector of a panel, at each of its slices.
struct PanelColumn {
  std::byte* first = nullptr;
  ptrdiff_t slice_bytes = 0;
  int kc = 0;
};

// From one row of words for each of the vector's channels.
void pack_rows(const std::byte* const* rows, int kr, const PanelColumn& to);
// From a matrix of floats or int8s whose rows run along the channels. It reads a whole vector's channels.
void pack_columns(const std::byte* matrix, ptrdiff_t row_bytes, int depth, int element_size, const PanelColumn& to);
// The sum of each lane's int8s.
void sum_lanes(const PanelColumn& column, int32_t* sums);

// Whether two int8s that lie eight bytes apart in one block of 16 are both -128. `count` is a multiple of 16.
bool has_lowest_pair(const int8_t* weights, size_t count);

// `count` is a multiple of a vector's lanes.
bool are_finite(const float* weights, size_t count);

// Subtracts the zero point from `count` weights, a multiple of the vector's size, as far as 127 either way. Writes what
// is left to subtract, and returns whether any of that is not zero.
bool center_weights(int8_t* weights, size_t count, int8_t zero_point, int8_t* remainders);

// Between int8 and uint8, by adding 128.
void flip_signs(const std::byte* from, size_t count, std::byte* to);

// To the nearest bfloat16s, where cpu().bfloat16_dot. `to` may be `from`.
void round_to_bfloat16(const float* from, size_t count, std::byte* to);

// Writes int16s as their low and high bytes: value = 256 * high + low + 128, with both signed, then made DotBytes.
void split_bytes(const std::byte* values, size_t count, std::byte* low, std::byte* high);
// Adds `sums * 2^shift` to the totals, which wrap.
void add_shifted(const int32_t* sums, int count, int shift, int64_t* totals);

// For each pixel, `factor` times the sum of the DotBytes in its runs.
void sum_windows(const PixelRuns& windows, int32_t factor, int32_t* terms);

}  // namespace fastlite::compute
