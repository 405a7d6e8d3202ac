#pragma once

#include <cstddef>

#include "base/dtype.h"
#include "base/operations.h"
#include "compute/elementwise/map.h"
#include "compute/epilogue/epilogue.h"

// Maps on values that are not quantized. Each function returns no map for what it does not cover.
namespace fastlite::compute {

struct UnaryOptions {
  FloatRange clamp;  // kClamp
  float slope = 0;   // kLeakyRelu
};
Map float_unary(UnaryKind kind, const UnaryOptions& options = {});
// {a, b, c} to a * b + c.
Map multiply_add(FloatRange range);
// x times its logistic.
Map silu();
Map cube();
// x to the power of 1/2 or -1/2. Unlike a square root, it drops the sign of -0 and of -infinity.
Map half_power(bool negative);
Map divide_by(float divisor);
// Comparisons give bools. The range applies to the four arithmetic operations.
Map float_binary(BinaryKind kind, FloatRange range = {});

struct IntegerOptions {
  FloatRange range;
  int bits = 0;  // of the stored type, which bounds a shift
};
// For float16 and bfloat16.
Map negate_halves();

// For the signed types; arithmetic wraps. kLogicalNot is for bools.
Map integer_unary(UnaryKind kind, DType type, FloatRange range = {});
// For every integer type and bool. Arithmetic wraps, and no divisor may be zero.
Map integer_binary(BinaryKind kind, DType type, FloatRange range = {});

// For kSign.
Map double_unary(UnaryKind kind);
// What has no vector form: divisions with a remainder, powers, float64 and complex64.
Map scalar_binary(BinaryKind kind, DType type, FloatRange range = {});

constexpr bool is_comparison(BinaryKind kind) {
  return kind >= BinaryKind::kEqual && kind <= BinaryKind::kGreaterEqual;
}
// For float32, int16, int32 and int64.
Map comparison(BinaryKind kind, DType type);

// {bools, values where true, values where false}, for elements of 1, 2, 4 or 8 bytes.
Map select(size_t element_size);

// Writes rows of `row_bytes` one after the other, and up to kReadSlack bytes more. Their sources are `stride` bytes
// apart: whole rows where `repeated_size` is 0, and otherwise one element of that size to fill the row with.
void spread_rows(const std::byte* from, ptrdiff_t stride, size_t repeated_size, std::byte* to, size_t rows,
                 size_t row_bytes);

}  // namespace fastlite::compute
