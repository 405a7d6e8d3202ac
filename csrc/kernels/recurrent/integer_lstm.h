#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "base/error.h"
#include "base/fixed_point.h"
#include "kernels/recurrent/cell.h"

// What the two integer LSTM cells share. Scales combine in float32, as they do in the reference.
namespace fastlite::kernels {

inline const Quantization& intermediate(const CellSpec& spec, size_t position) {
  const Quantization& quantization = *spec.intermediates[position];
  FL_CHECK(quantization.scale() > 0, "its intermediate tensor ", position, " has the scale ", quantization.scale());
  return quantization;
}

// From the sums of `weights` times `input` to values of the scale `result`.
inline Multiplier product_factor(const ir::Tensor& weights, float input, float result) {
  return to_multiplier(weights.scale() * input / result);
}

// A clip in stored values; 0 for none.
template <typename T>
T stored_clip(float clip, float scale) {
  return clip > 0 ? static_cast<T>(std::min<float>(clip / scale, std::numeric_limits<T>::max())) : 0;
}

template <typename T>
void apply_clip(T limit, int64_t count, T* values) {
  if (limit == 0) return;
  for (int64_t i = 0; i < count; ++i) values[i] = std::clamp<T>(values[i], -limit, limit);
}

}  // namespace fastlite::kernels
