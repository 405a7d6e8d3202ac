#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

// The scalar integer arithmetic that defines the reference's results.
namespace fastlite {

// A real factor as `mantissa * 2^(shift - 31)`, with the mantissa's size in [2^30, 2^31) or 0.
struct Multiplier {
  int32_t mantissa = 0;
  int shift = 0;
};

inline Multiplier to_multiplier(double factor) {
  if (factor == 0 || !std::isfinite(factor)) return {};
  int shift = 0;
  auto mantissa = static_cast<int64_t>(std::round(std::frexp(factor, &shift) * 0x1p31));
  if (mantissa == int64_t{1} << 31) {
    mantissa /= 2;
    ++shift;
  }
  if (shift < -31) return {};
  if (shift > 30) return {std::numeric_limits<int32_t>::max(), 30};
  return {static_cast<int32_t>(mantissa), shift};
}

template <typename To, typename From>
constexpr To saturate(From value) {
  return static_cast<To>(std::clamp<From>(value, std::numeric_limits<To>::lowest(), std::numeric_limits<To>::max()));
}

// a * b / 2^31, with ties rounded up.
constexpr int32_t doubling_high_multiply(int32_t a, int32_t b) {
  return saturate<int32_t>((int64_t{a} * b + (int64_t{1} << 30)) >> 31);
}

// value / 2^bits, with ties rounded away from zero.
constexpr int32_t rounding_shift_right(int32_t value, int bits) {
  if (bits == 0) return value;
  return static_cast<int32_t>((int64_t{value} + (int64_t{1} << (bits - 1)) - (value < 0 ? 1 : 0)) >> bits);
}

// value * factor, rounded twice.
constexpr int32_t apply_multiplier(int32_t value, Multiplier factor) {
  const auto widened = static_cast<int32_t>(static_cast<uint32_t>(value) << std::max(factor.shift, 0));
  return rounding_shift_right(doubling_high_multiply(widened, factor.mantissa), std::max(-factor.shift, 0));
}

}  // namespace fastlite
