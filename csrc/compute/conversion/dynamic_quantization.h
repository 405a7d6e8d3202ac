#pragma once

#include <cstddef>
#include <cstdint>

#include "compute/simd/cpu.h"

// Quantizes float activations to bytes at run time, for products with integer weights.
namespace fastlite::compute {

// What a DotByte holds where a signed byte holds zero.
inline constexpr int kDotByteLift = static_cast<DotByte>(-1) > 0 ? 128 : 0;

// real = scale * (stored - zero_point), where stored is a DotByte.
struct DynamicQuantization {
  float scale = 1;
  float inverse_scale = 1;
  int32_t zero_point = 0;
  bool ties_to_even = false;  // or else away from the signed byte's zero
};

enum class DynamicRule : uint8_t {
  kSymmetric,   // LiteRT's builtin kernels, without asymmetric inputs
  kAsymmetric,  // its builtin kernels, with them
  kXnnpack,     // asymmetric, in single precision, with ties to even
};

// It always holds zero, and leaves NaNs out.
struct ValueRange {
  float min = 0;
  float max = 0;
};

ValueRange widen_range(ValueRange range, const float* values, size_t count);
DynamicQuantization choose_quantization(ValueRange range, DynamicRule rule);
// Writes `count` DotBytes.
void quantize_dynamically(const float* values, size_t count, const DynamicQuantization& quantization, void* bytes);
// Quantizes each of some dense rows over its own range.
void quantize_rows(const float* values, int64_t rows, int64_t depth, DynamicRule rule,
                   DynamicQuantization* quantizations, void* bytes);

}  // namespace fastlite::compute
