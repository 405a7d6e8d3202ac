#include "compute/elementwise/integer_gates.h"

#include <algorithm>
#include <array>

#include "base/fixed_functions.h"

#define HWY_TARGET_INCLUDE "compute/elementwise/integer_gates.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/fixed_point-inl.h"

FL_SIMD_BEGIN
namespace {

constexpr int kShortLanes = 2 * kLanes;
constexpr int kOne = INT16_MAX;  // as near as 15 fractional bits come

HWY_INLINE I16 shorts(int value) { return hn::Set(kI16, static_cast<int16_t>(value)); }
HWY_INLINE I16 times(I16 a, I16 b) { return hn::MulFixedPoint15(a, b); }

// Ties go away from zero.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> shift_right(Tag tag, hn::Vec<Tag> value, int bits) {
  return hn::ShiftRightSame(value + hn::Set(tag, 1 << (bits - 1)) + hn::BroadcastSignBit(value), bits);
}

HWY_INLINE I32 widened(const int16_t* values) { return hn::PromoteTo(kI32, hn::LoadU(Narrow<int16_t>(), values)); }

template <typename T>
HWY_INLINE void store_saturated(I32 values, T* to, int64_t count) {
  store_first(hn::DemoteTo(Narrow<T>(), values), Narrow<T>(), to, count);
}

HWY_INLINE I16 twice(I16 value) { return hn::SaturatedAdd(value, value); }

// e^x for x in [-1/4, 0), by Taylor's series about -1/8.
HWY_INLINE I16 exp_near_zero(I16 value) {
  const I16 at_centre = shorts(28918);
  const I16 x = value + shorts(1 << 12);
  const I16 square = times(x, x);
  const I16 higher = times(shift_right(kI16, times(square, square), 2) + times(square, x), shorts(10923));
  return hn::SaturatedAdd(at_centre, times(at_centre, x + shift_right(kI16, higher + square, 1)));
}

// e^x for x up to 0: the series for x modulo 1/4, times a constant for each bit of the rest.
HWY_INLINE I16 exp_of_negative(I16 x, int integer_bits) {
  static constexpr std::array kPowers{25520, 19875, 12055, 4435, 600, 11, 0};  // e^-1/4, e^-1/2, e^-1, ...
  const int quarter = 1 << (13 - integer_bits);
  const I16 near_zero = (x & shorts(quarter - 1)) - shorts(quarter);
  const I16 rest = near_zero - x;
  I16 result = exp_near_zero(hn::ShiftLeftSame(near_zero, integer_bits));
  for (int bit = 0; bit < integer_bits + 2; ++bit) {
    const I16 power = shorts(kPowers[std::min<size_t>(bit, kPowers.size() - 1)]);
    result = hn::IfThenElse(hn::TestBit(rest, shorts(quarter << bit)), times(result, power), result);
  }
  return hn::IfThenElse(x == shorts(0), shorts(kOne), result);
}

// 2 / (1 + x) for x in [0, 1], with 13 fractional bits, by Newton's method from 48/17 - 32/17 (1 + x) / 2.
HWY_INLINE I16 two_over_one_plus(I16 x) {
  const I16 divisor = hn::ShiftRight<1>(x) + shorts(1 << 14);
  I16 estimate = shorts(23130) + times(divisor, shorts(-15420));
  for (int step = 0; step < 3; ++step) {
    estimate += twice(twice(times(estimate, shorts(1 << 13) - times(divisor, estimate))));
  }
  return estimate;
}

HWY_INLINE I16 minus_magnitude(I16 x) { return hn::Min(x, hn::Neg(x)); }

}  // namespace

void fixed_point_logistic(const int16_t* input, int count, int16_t* output) {
  for (int i = 0; i < count; i += kShortLanes) {
    const I16 x = hn::LoadU(kI16, input + i);
    const I16 upper = twice(two_over_one_plus(exp_of_negative(minus_magnitude(x), kGateIntegerBits)));
    const I16 result = hn::IfThenElse(x > shorts(0), upper, shorts(kOne) - upper);
    store_first(hn::IfThenElse(x == shorts(0), shorts(1 << 14), result), kI16, output + i, count - i);
  }
}

void fixed_point_tanh(const int16_t* input, int integer_bits, int count, int16_t* output) {
  for (int i = 0; i < count; i += kShortLanes) {
    const I16 x = hn::LoadU(kI16, input + i);
    const I16 ratio = two_over_one_plus(exp_of_negative(minus_magnitude(x), integer_bits + 1));
    const I16 magnitude = twice(twice(ratio - shorts(1 << 13)));
    const I16 result = hn::IfThenElse(x < shorts(0), hn::Neg(magnitude), magnitude);
    store_first(hn::IfThenZeroElse(x == shorts(0), result), kI16, output + i, count - i);
  }
}

template <typename T>
void scale_sums(const int32_t* sums, Multiplier factor, int32_t zero_point, int64_t count, T* output) {
  const VectorMultiplier scale(factor);
  for (int64_t i = 0; i < count; i += kLanes) {
    store_saturated(scale(hn::LoadU(kI32, sums + i)) + hn::Set(kI32, zero_point), output + i, count - i);
  }
}

template <typename T>
void scale_products(const int16_t* a, const int16_t* b, Multiplier factor, int32_t zero_point, int count, T* output) {
  const VectorMultiplier scale(factor);
  for (int i = 0; i < count; i += kLanes) {
    store_saturated(scale(widened(a + i) * widened(b + i)) + hn::Set(kI32, zero_point), output + i, count - i);
  }
}

void add_scaled_sums(const int32_t* sums, Multiplier factor, int count, int16_t* gate) {
  const VectorMultiplier scale(factor);
  for (int i = 0; i < count; i += kLanes) {
    store_saturated(scale(hn::LoadU(kI32, sums + i)) + widened(gate + i), gate + i, count - i);
  }
}

void add_scaled_products(const int16_t* a, const int16_t* b, Multiplier factor, int count, int16_t* gate) {
  const VectorMultiplier scale(factor);
  for (int i = 0; i < count; i += kLanes) {
    store_saturated(scale(widened(a + i) * widened(b + i)) + widened(gate + i), gate + i, count - i);
  }
}

void update_integer_cell(const int16_t* forget, const int16_t* input, const int16_t* candidate, int cell_integer_bits,
                         int16_t limit, int count, int16_t* cell) {
  const I32 highest = hn::Set(kI32, limit > 0 ? limit : INT32_MAX);
  for (int i = 0; i < count; i += kLanes) {
    const I32 kept = widened(forget + i);
    const I32 admitted = input != nullptr ? widened(input + i) : hn::Set(kI32, kOne) - kept;
    const I32 sum = shift_right(kI32, kept * widened(cell + i), 15) +
                    shift_right(kI32, admitted * widened(candidate + i), 15 + cell_integer_bits);
    store_saturated(hn::Clamp(sum, hn::Neg(highest), highest), cell + i, count - i);
  }
}

void normalize_integer_gate(const IntegerNormalization& normalization, int count, int16_t* HWY_RESTRICT gate) {
  constexpr int kExtra = 1 << 10;  // resolution for the normalized values
  int64_t sum = 0;
  int64_t squares = 0;
  for (int i = 0; i < count; ++i) {
    sum += gate[i];
    squares += gate[i] * gate[i];
  }
  const auto mean = static_cast<int32_t>(sum * kExtra / count);
  const auto variance =
      static_cast<int32_t>((squares * (kExtra * kExtra / count) - int64_t{mean} * mean) / (kExtra * kExtra));
  const Multiplier inverse_deviation = inverse_sqrt(variance < 1 ? normalization.least_variance : variance);
  const Multiplier to_gate{normalization.gain_scale.mantissa,
                           std::min(normalization.gain_scale.shift + 15 - kGateIntegerBits, 30)};
  for (int i = 0; i < count; ++i) {
    const int64_t normalized = apply_multiplier(kExtra * gate[i] - mean, inverse_deviation);
    const auto weighted = static_cast<int32_t>(normalized * normalization.gain[i] + normalization.offset[i]);
    gate[i] = saturate<int16_t>(apply_multiplier(rounding_shift_right(weighted, 10), to_gate));
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void fixed_point_logistic(const int16_t* input, int count, int16_t* output) {
  FL_DISPATCH(fixed_point_logistic)(input, count, output);
}
void fixed_point_tanh(const int16_t* input, int integer_bits, int count, int16_t* output) {
  FL_DISPATCH(fixed_point_tanh)(input, integer_bits, count, output);
}

template <typename T>
void scale_sums(const int32_t* sums, Multiplier factor, int32_t zero_point, int64_t count, T* output) {
  FL_DISPATCH(scale_sums<T>)(sums, factor, zero_point, count, output);
}
template void scale_sums(const int32_t*, Multiplier, int32_t, int64_t, int8_t*);
template void scale_sums(const int32_t*, Multiplier, int32_t, int64_t, int16_t*);

template <typename T>
void scale_products(const int16_t* a, const int16_t* b, Multiplier factor, int32_t zero_point, int count, T* output) {
  FL_DISPATCH(scale_products<T>)(a, b, factor, zero_point, count, output);
}
template void scale_products(const int16_t*, const int16_t*, Multiplier, int32_t, int, int8_t*);
template void scale_products(const int16_t*, const int16_t*, Multiplier, int32_t, int, int16_t*);

void add_scaled_sums(const int32_t* sums, Multiplier factor, int count, int16_t* gate) {
  FL_DISPATCH(add_scaled_sums)(sums, factor, count, gate);
}
void add_scaled_products(const int16_t* a, const int16_t* b, Multiplier factor, int count, int16_t* gate) {
  FL_DISPATCH(add_scaled_products)(a, b, factor, count, gate);
}
void update_integer_cell(const int16_t* forget, const int16_t* input, const int16_t* candidate, int cell_integer_bits,
                         int16_t limit, int count, int16_t* cell) {
  FL_DISPATCH(update_integer_cell)(forget, input, candidate, cell_integer_bits, limit, count, cell);
}
void normalize_integer_gate(const IntegerNormalization& normalization, int count, int16_t* gate) {
  FL_DISPATCH(normalize_integer_gate)(normalization, count, gate);
}

}  // namespace fastlite::compute
#endif
