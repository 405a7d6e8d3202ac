#include <algorithm>
#include <cmath>
#include <complex>
#include <functional>
#include <type_traits>

#include "compute/conversion/convert.h"
#include "compute/elementwise/elementwise.h"

namespace fastlite::compute {
namespace {

template <typename T, typename Operation>
Map each(Operation operation) {
  return Map::from([operation](Map::Inputs inputs, void* output, size_t count) {
    const auto* a = static_cast<const T*>(inputs[0]);
    const auto* b = static_cast<const T*>(inputs[1]);
    using Result = std::conditional_t<std::is_same_v<decltype(operation(*a, *b)), bool>, uint8_t, T>;
    for (size_t i = 0; i < count; ++i) static_cast<Result*>(output)[i] = operation(a[i], b[i]);
  });
}

// These two spare the processor the one quotient that overflows.
template <typename T>
T quotient(T a, T b) {
  return b == -1 ? static_cast<T>(-static_cast<std::make_unsigned_t<T>>(a)) : a / b;
}

template <typename T>
T remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == -1 ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <typename T>
T floor_mod(T a, T b) {
  const T rest = remainder(a, b);
  // Signs cannot be predicted.
  if constexpr (std::is_integral_v<T>) return rest + (b & -static_cast<T>((rest != 0) & ((rest ^ b) < 0)));
  return rest + (rest != 0 && (rest < 0) != (b < 0) ? b : 0);
}

int32_t power(int32_t base, int32_t exponent) {
  uint32_t result = 1;
  for (auto square = static_cast<uint32_t>(base); exponent > 0; exponent >>= 1, square *= square) {
    result *= (exponent & 1) != 0 ? square : 1;
  }
  return static_cast<int32_t>(result);
}

template <typename T>
Map on_integers(BinaryKind kind, FloatRange range) {
  using enum BinaryKind;
  if (kind == kDiv) {
    const T min = saturating_cast<T>(range.min);
    const T max = saturating_cast<T>(range.max);
    return each<T>([=](T a, T b) { return std::clamp(quotient(a, b), min, max); });
  }
  if (kind == kFloorDiv) {
    return each<T>([](T a, T b) { return quotient(a, b) - ((remainder(a, b) != 0) & ((a ^ b) < 0)); });
  }
  if (kind == kFloorMod) return each<T>([](T a, T b) { return floor_mod(a, b); });
  if constexpr (sizeof(T) == 4) {
    if (kind == kPow) return each<T>([](T a, T b) { return power(a, b); });
  }
  return {};
}

Map on_floats(BinaryKind kind) {
  using enum BinaryKind;
  if (kind == kPow) return each<float>([](float a, float b) { return std::pow(a, b); });
  if (kind == kFloorMod) return each<float>([](float a, float b) { return floor_mod(a, b); });
  // A float32 quotient could round up to the next integer.
  if (kind == kFloorDiv) return each<float>([](double a, double b) { return static_cast<float>(std::floor(a / b)); });
  return {};
}

Map on_doubles(BinaryKind kind, FloatRange range) {
  using enum BinaryKind;
  const auto clamped = [range](auto operation) {
    return each<double>([=](double a, double b) { return std::clamp<double>(operation(a, b), range.min, range.max); });
  };
  if (kind == kAdd) return clamped(std::plus());
  if (kind == kSub) return clamped(std::minus());
  if (kind == kMul) return clamped(std::multiplies());
  if (kind == kDiv) return clamped(std::divides());
  if (kind == kMaximum) return each<double>([](double a, double b) { return std::max(a, b); });
  if (kind == kMinimum) return each<double>([](double a, double b) { return std::min(a, b); });
  if (kind == kSquaredDifference) return each<double>([](double a, double b) { return (a - b) * (a - b); });
  if (kind == kPow) return each<double>([](double a, double b) { return std::pow(a, b); });
  if (kind == kFloorDiv) return each<double>([](double a, double b) { return std::floor(a / b); });
  if (kind == kFloorMod) return each<double>([](double a, double b) { return floor_mod(a, b); });
  if (kind == kAtan2) return each<double>([](double a, double b) { return std::atan2(a, b); });
  if (kind == kEqual) return each<double>(std::equal_to());
  if (kind == kNotEqual) return each<double>(std::not_equal_to());
  if (kind == kLess) return each<double>(std::less());
  if (kind == kLessEqual) return each<double>(std::less_equal());
  if (kind == kGreater) return each<double>(std::greater());
  if (kind == kGreaterEqual) return each<double>(std::greater_equal());
  return {};
}

using DoubleFunction = double (*)(double);

DoubleFunction double_function(UnaryKind kind) {
  using enum UnaryKind;
  if (kind == kAbs) return [](double x) { return std::abs(x); };
  if (kind == kCeil) return [](double x) { return std::ceil(x); };
  if (kind == kCos) return [](double x) { return std::cos(x); };
  if (kind == kExp) return [](double x) { return std::exp(x); };
  if (kind == kFloor) return [](double x) { return std::floor(x); };
  if (kind == kLog) return [](double x) { return std::log(x); };
  if (kind == kLogistic) return [](double x) { return 1 / (1 + std::exp(-x)); };
  if (kind == kNeg) return [](double x) { return -x; };
  if (kind == kRound) return [](double x) { return std::nearbyint(x); };
  if (kind == kRsqrt) return [](double x) { return 1 / std::sqrt(x); };
  if (kind == kSign) return [](double x) { return x > 0 ? 1 : x < 0 ? -1 : x; };
  if (kind == kSin) return [](double x) { return std::sin(x); };
  if (kind == kSqrt) return [](double x) { return std::sqrt(x); };
  if (kind == kSquare) return [](double x) { return x * x; };
  if (kind == kTanh) return [](double x) { return std::tanh(x); };
  return nullptr;
}

}  // namespace

Map double_unary(UnaryKind kind) {
  const DoubleFunction function = double_function(kind);
  if (function == nullptr) return {};
  return Map::from([function](Map::Inputs inputs, void* output, size_t count) {
    const auto* x = static_cast<const double*>(inputs[0]);
    std::transform(x, x + count, static_cast<double*>(output), function);
  });
}

Map scalar_binary(BinaryKind kind, DType type, FloatRange range) {
  using Complex = std::complex<float>;
  if (type == DType::kInt32) return on_integers<int32_t>(kind, range);
  if (type == DType::kInt64) return on_integers<int64_t>(kind, range);
  if (type == DType::kFloat32) return on_floats(kind);
  if (type == DType::kFloat64) return on_doubles(kind, range);
  if (type != DType::kComplex64 || kind != BinaryKind::kMul) return {};
  return each<Complex>([](Complex a, Complex b) {
    return Complex(a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real());
  });
}

}  // namespace fastlite::compute
