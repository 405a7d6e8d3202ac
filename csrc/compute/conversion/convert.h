#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>

#include "base/dtype.h"
#include "compute/elementwise/map.h"
#include "compute/epilogue/epilogue.h"

// Maps from one type to another. Each function returns no map for types that it does not cover.
namespace fastlite::compute {

// Rounds towards zero and saturates; NaN gives the largest integer.
template <typename Integer, typename Real>
constexpr Integer saturating_cast(Real value) {
  using Limits = std::numeric_limits<Integer>;
  if (!(value < static_cast<Real>(Limits::max()))) return Limits::max();
  return value > static_cast<Real>(Limits::min()) ? static_cast<Integer>(value) : Limits::min();
}

// Between bool, the integers of whole bytes, the floats of 16 bits or more, and complex64. Integers wrap, floats become
// integers as in `saturating_cast`, and a complex number gives its real part.
Map cast(DType from, DType to);
// The part of `cast` between integers, and where uint32 or a type of 8 bytes meets float32 or float64.
Map plain_cast(DType from, DType to);
Conversion conversion_from(DType stored, DType working);
Conversion conversion_to(DType stored, DType working);
// `map`, which works in one type, on arrays of others. A bool result is stored as it is.
Map working_in(DType working, Map map, std::initializer_list<DType> inputs, DType output);

// From int8, uint8, int16 or int32 to float32.
Map dequantize(DType from, float scale, int32_t zero_point);

struct Quantizer {
  float scale = 1;
  int32_t zero_point = 0;
  IntegerRange range;
  // Divides by the scale and rounds ties away from zero, or multiplies by its reciprocal and rounds them to even.
  bool exact = true;
};
// From float32 to int8, uint8 or int16.
Map quantize(DType to, const Quantizer& quantizer);

// Rounds float32 values, held to a range, to the nearest of the steps from its lower end.
struct Grid {
  FloatRange range;
  float step = 1;
};
Map snap_to(const Grid& grid);
// Rounds float32 values to integers, ties away from zero.
Map round_away();

// Between the types of 2 or 4 bits and one byte for each element.
void unpack_bits(DType type, const uint8_t* packed, int8_t* values, size_t count);
void pack_bits(DType type, const int8_t* values, uint8_t* packed, size_t count);

}  // namespace fastlite::compute
