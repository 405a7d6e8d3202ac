#pragma once

#include <array>
#include <cstdint>

#include "base/dtype.h"
#include "base/fixed_point.h"
#include "base/operations.h"
#include "compute/elementwise/map.h"
#include "compute/epilogue/epilogue.h"

// Maps on quantized values: int8, uint8 and int16, unless one says otherwise.
namespace fastlite::compute {

// An operand's value is `(stored - zero_point) << left_shift`, times the factor where the operation uses it.
struct FixedOperand {
  int32_t zero_point = 0;
  int left_shift = 0;
  Multiplier factor;
};

// A result is stored as `value * factor + zero_point`, clamped.
struct FixedResult {
  Multiplier factor;
  int32_t zero_point = 0;
  IntegerRange range;
};

struct FixedBinary {
  FixedOperand a, b;
  FixedResult result;
};
// kAdd, kSub and kSquaredDifference use the operands' factors; kMul and kDiv do not, and no divisor may be zero. kPRelu
// uses a's factor in place of the result's where a is not negative.
Map fixed_binary(BinaryKind kind, DType type, const FixedBinary& parameters);

// From int32 to int32, with another factor for negative values.
struct Rescaling {
  int32_t zero_point = 0;
  int left_shift = 0;
  Multiplier negative_factor;
  bool absolute = false;
  FixedResult result;
};
Map rescale(const Rescaling& rescaling);

// These two are for 8 bits. They round once, and are quicker.
Map fast_add(DType type, const QuantizedAdd& parameters);
struct ScaledProduct {
  int32_t a_zero_point = 0;
  int32_t b_zero_point = 0;
  float scale = 0;  // under 2^15
  int32_t zero_point = 0;
  IntegerRange range;
};
Map fast_multiply(DType type, const ScaledProduct& parameters);

Map look_up_bytes(const std::array<uint8_t, 256>& table);

// A function of int16 values, as straight lines between 513 points.
class Polyline {
 public:
  static constexpr int kSegments = 512;
  explicit Polyline(const std::array<int16_t, kSegments + 1>& points);
  int16_t operator()(int16_t x) const {
    const int32_t segment = segments_[(x >> 7) + kSegments / 2];
    return static_cast<int16_t>(segment + (((segment >> 16) * (x & 127) + 64) >> 7));
  }
  // Each holds its rise above its first point.
  const int32_t* segments() const { return segments_.data(); }

 private:
  std::array<int32_t, kSegments> segments_{};
};
Map interpolate(const Polyline& polyline);

// The logistic or tanh of int16 values, in units of 2^-15. `(x * factor) >> shift` is the argument in units of 1/12288.
struct Sigmoid {
  bool tanh = false;
  int32_t factor = 0;
  int shift = 0;
};
Map sigmoid(const Sigmoid& parameters);

}  // namespace fastlite::compute
