#pragma once

#include <cstdint>

#include "base/ranges.h"

// What a recurrent cell does between its matrix products, in float32, for one batch entry.
namespace fastlite::compute {

struct GateActivation {
  enum class Kind : uint8_t { kClamp, kTanh, kLogistic, kSignBit } kind = Kind::kClamp;
  FloatRange clamp{};
};

// The pointers may be null.
struct FloatGate {
  const float* peephole = nullptr;  // multiplies the cell state
  const float* gain = nullptr;      // follows normalization, and asks for it
  const float* offset = nullptr;    // follows the gain
  GateActivation activation;
};

// values = activation(normalized(values + addend + peephole * cell)); `addend` may be null.
void finish_gate(const FloatGate& gate, const float* addend, const float* cell, int count, float* values);
// cell = forget * cell + input * candidate, held to [-limit, limit]. A null `input` stands for 1 - forget.
void update_cell(const float* forget, const float* input, const float* candidate, float limit, int count, float* cell);
// hidden = output * activation(cell).
void emit_hidden(const float* output, const float* cell, const GateActivation& activation, int count, float* hidden);
// sums += a * b; a null `b` stands for ones.
void add_products(const float* a, const float* b, int64_t count, float* sums);

// For each row of two matrices, the sum of their products. Integers wrap.
void row_dots(const float* a, const float* b, int rows, int length, float* sums);
void row_dots(const int16_t* a, const int16_t* b, int rows, int length, int32_t* sums);
void row_dots(const int8_t* a, const int8_t* b, int rows, int length, int32_t* sums);

}  // namespace fastlite::compute
