#pragma once

#include <cstddef>
#include <cstdint>

namespace fastlite::compute {

// The activation of a gated MLP.
enum class Gate : uint8_t { kLinear, kSilu, kGelu, kGeluTanh };

// Some rows of floats, `pitch` floats apart.
struct FloatRows {
  float* first = nullptr;
  ptrdiff_t pitch = 0;
};

// gates = activation(gates) * values.
void apply_gate(Gate gate, FloatRows gates, FloatRows values, int rows, int columns);

}  // namespace fastlite::compute
