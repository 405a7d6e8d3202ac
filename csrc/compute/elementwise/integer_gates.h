#pragma once

#include <cstdint>

#include "base/fixed_point.h"

// What a recurrent cell does between its matrix products, in the reference's fixed-point arithmetic.
namespace fastlite::compute {

inline constexpr int kGateIntegerBits = 3;  // of a gate's values before its activation
inline constexpr int kMostTanhIntegerBits = 6;

// Both give 15 fractional bits, and may work in place. The logistic function's input has kGateIntegerBits.
void fixed_point_logistic(const int16_t* input, int count, int16_t* output);
void fixed_point_tanh(const int16_t* input, int integer_bits, int count, int16_t* output);

// output = saturate(sums * factor + zero_point), for T of int8_t or int16_t.
template <typename T>
void scale_sums(const int32_t* sums, Multiplier factor, int32_t zero_point, int64_t count, T* output);
// output = saturate(a * b * factor + zero_point).
template <typename T>
void scale_products(const int16_t* a, const int16_t* b, Multiplier factor, int32_t zero_point, int count, T* output);
// gate = saturate(gate + sums * factor).
void add_scaled_sums(const int32_t* sums, Multiplier factor, int count, int16_t* gate);
// gate = saturate(gate + a * b * factor).
void add_scaled_products(const int16_t* a, const int16_t* b, Multiplier factor, int count, int16_t* gate);
// cell = forget * cell + input * candidate, held to [-limit, limit] unless that is 0. The gates have 15 fractional
// bits, and a null `input` stands for 1 - forget.
void update_integer_cell(const int16_t* forget, const int16_t* input, const int16_t* candidate, int cell_integer_bits,
                         int16_t limit, int count, int16_t* cell);

struct IntegerNormalization {
  const int16_t* gain = nullptr;
  const int32_t* offset = nullptr;  // in 1024ths of the gain's scale
  Multiplier gain_scale;
  int32_t least_variance = 1;  // stands in for a variance of 0
};
// In place, to values with kGateIntegerBits.
void normalize_integer_gate(const IntegerNormalization& normalization, int count, int16_t* gate);

}  // namespace fastlite::compute
