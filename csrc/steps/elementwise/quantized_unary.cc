#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/fixed_functions.h"
#include "compute/conversion/convert.h"
#include "compute/elementwise/elementwise.h"
#include "compute/elementwise/int16.h"
#include "ir/clamp.h"
#include "steps/elementwise/maps.h"

// Each operator rounds in its own way, as the reference does. All those on 8 bits end as tables.
namespace fastlite::steps {
namespace {

using compute::Map;
using enum UnaryKind;

float gelu_tanh(float x) {
  constexpr auto kRootOfTwoOverPi = static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return 0.5F * x * (1 + std::tanh(kRootOfTwoOverPi * (x + 0.044715F * x * x * x)));
}

// Outside its domain, a function gives the nearest value that the output can hold.
float evaluate(UnaryKind kind, float x, const ir::Tensor& output) {
  const auto real = [&](int32_t stored) { return static_cast<float>(stored - output.zero_point()) * output.scale(); };
  if (kind == kElu) return x < 0 ? std::expm1(x) : x;
  if (kind == kExp) return std::exp(x);
  if (kind == kGelu) return 0.5F * x * std::erfc(x * (-std::numbers::sqrt2_v<float> / 2));
  if (kind == kGeluTanh) return gelu_tanh(x);
  if (kind == kHardSwish) return x * std::clamp(x + 3, 0.0F, 6.0F) / 6;
  if (kind == kLog) return x > 0 ? std::log(x) : real(stored_range({}, output).min);
  if (kind == kLogistic) return 1 / (1 + std::exp(-x));
  if (kind == kRsqrt) return x > 0 ? 1 / std::sqrt(x) : real(stored_range({}, output).max);
  return std::tanh(x);
}

// The table of a function from steps above the input's zero point to steps above the output's.
Map table_of(const ir::Tensor& input, const ir::Tensor& output, FunctionRef<int64_t(int32_t)> function) {
  const IntegerRange from = stored_range({}, input);
  const IntegerRange to = stored_range({}, output);
  std::array<uint8_t, 256> table{};
  for (int32_t stored = from.min; stored <= from.max; ++stored) {
    const int64_t result = function(stored - input.zero_point()) + output.zero_point();
    table[static_cast<uint8_t>(stored)] = static_cast<uint8_t>(std::clamp<int64_t>(result, to.min, to.max));
  }
  return compute::look_up_bytes(table);
}

Map real_function(UnaryKind kind, const ir::Tensor& input, const ir::Tensor& output) {
  const auto function = [&](float x) { return evaluate(kind, x, output); };
  if (input.type == DType::kInt16) {
    return compute::interpolate(make_polyline<float>(input.scale(), input.zero_point(), output.scale(), function));
  }
  const float inverse_scale = 1 / output.scale();
  return table_of(input, output, [&](int32_t steps) -> int64_t {
    return compute::saturating_cast<int32_t>(std::round(function(input.scale() * steps) * inverse_scale));
  });
}

// The operators that are linear on each side of zero.
Map rescaled(const ir::Unary& unary, const ir::Tensor& input, const ir::Tensor& output) {
  const double ratio = double{input.scale()} / output.scale();
  if (unary.kind == kNeg && input.type == DType::kInt16 && input.zero_point() == 0 && output.zero_point() == 0 &&
      ratio < compute::kLargestInt16Factor) {
    return ratio == 1 ? compute::saturating_negation() : compute::multiply_int16(static_cast<float>(-ratio));
  }
  const Multiplier positive = to_multiplier(unary.kind == kNeg ? -ratio : ratio);
  const compute::Rescaling rescaling{
      .zero_point = input.zero_point(),
      .negative_factor =
          unary.kind == kLeakyRelu ? to_multiplier(double{input.scale()} * unary.slope / output.scale()) : positive,
      .absolute = unary.kind == kAbs,
      .result = {positive, output.zero_point(), stored_range(unary.clamp, output)}};
  return compute::working_in(DType::kInt32, compute::rescale(rescaling), {input.type}, output.type);
}

// In 16-bit fixed point: x times a gate that rises from 0 at -3 to 1 at 3.
Map fixed_hard_swish(const ir::Tensor& input, const ir::Tensor& output) {
  const float fine_scale = input.scale() / 128;
  const Multiplier to_output = to_multiplier(fine_scale / output.scale());
  const Multiplier to_gate = to_multiplier(fine_scale / (3.0F / 32768));
  if (to_output.shift > 0) return real_function(kHardSwish, input, output);
  const auto times = [](int32_t value, Multiplier factor) {
    return (value * saturate<int16_t>((int64_t{factor.mantissa} + (1 << 15)) >> 16) + (1 << 14)) >> 15;
  };
  return table_of(input, output, [&](int32_t steps) -> int64_t {
    const int32_t fine = steps * 128;
    const int32_t ramp =
        to_gate.shift > 0
            ? saturate<int16_t>(2 * times(saturate<int16_t>(int64_t{fine} << (to_gate.shift - 1)), to_gate))
            : rounding_shift_right(times(fine, to_gate), -to_gate.shift);
    const int32_t gate = (ramp + 32768) >> 1;
    return rounding_shift_right(gate * times(fine, to_output) / 32768, -to_output.shift);
  });
}

Map fixed_rsqrt(const ir::Tensor& input, const ir::Tensor& output) {
  constexpr int kFractionBits = 20;
  const Multiplier factor = to_multiplier(1.0 / (std::sqrt(input.scale()) * output.scale()));
  return table_of(input, output, [&](int32_t steps) -> int64_t {
    if (steps <= 0) return std::numeric_limits<int32_t>::max();
    const Multiplier root = inverse_sqrt(steps);
    const int32_t fixed = apply_multiplier(1, {root.mantissa, root.shift + kFractionBits});
    return apply_multiplier(fixed, {factor.mantissa, factor.shift - kFractionBits});
  });
}

// It rounds towards zero.
Map truncated_sqrt(const ir::Tensor& input, const ir::Tensor& output) {
  const Map root = compute::float_unary(kSqrt);
  const float scale = output.scale();
  const Map steps = Map::from([=](Map::Inputs inputs, void* results, size_t count) {
    auto* values = static_cast<float*>(results);
    root(inputs, values, count);
    for (size_t i = 0; i < count; ++i) values[i] = std::trunc(values[i] / scale);
  });
  const Map store = compute::quantize(output.type, {1, output.zero_point(), stored_range({}, output)});
  return compute::with_conversions(steps, {to_real(input)}, {store, element_size(output.type)});
}

Map wide_sigmoid(UnaryKind kind, const ir::Tensor& input) {
  compute::Sigmoid sigmoid{.tanh = kind == kTanh};
  const float power = std::log2(input.scale()) + 12;
  const float whole = std::round(power);
  if (std::abs(power - whole) < 1e-3F && (whole == 0 || (whole == 1 && sigmoid.tanh))) {
    sigmoid.factor = 3 << static_cast<int>(whole);
    return compute::sigmoid(sigmoid);
  }
  double factor = input.scale() * 4096.0 * 3;
  for (; factor <= 32767.0 / 2 && sigmoid.shift < 30; ++sigmoid.shift) factor *= 2;
  sigmoid.factor = static_cast<int32_t>(std::min(factor, 65535.0));
  return compute::sigmoid(sigmoid);
}

Map as_table_for_bytes(const Map& map, const ir::Op& op) {
  if (!is_8bit(op.input().type) || !is_8bit(op.output().type)) return map;
  return tabulated([&](const uint8_t* bytes, uint8_t* results, size_t count) { map.apply(bytes, results, count); });
}

Map choose_map(const ir::Op& op) {
  const ir::Unary& unary = *op.as<ir::Unary>();
  const ir::Tensor& input = op.input();
  const ir::Tensor& output = op.output();
  const bool wide = input.type == DType::kInt16;
  switch (unary.kind) {
    case kAbs:
    case kClamp:
    case kConvert:
    case kLeakyRelu:
    case kNeg:
      return as_table_for_bytes(rescaled(unary, input, output), op);
    case kSqrt:
      return as_table_for_bytes(truncated_sqrt(input, output), op);
    case kHardSwish:
      return wide ? real_function(kHardSwish, input, output) : fixed_hard_swish(input, output);
    case kRsqrt:
      return wide ? real_function(kRsqrt, input, output) : fixed_rsqrt(input, output);
    case kLogistic:
    case kTanh:
      return wide ? wide_sigmoid(unary.kind, input) : real_function(unary.kind, input, output);
    case kElu:
    case kExp:
    case kGelu:
    case kGeluTanh:
    case kLog:
      return real_function(unary.kind, input, output);
    default:
      return {};
  }
}

}  // namespace

Elementwise quantized_unary_map(const ir::Op& op) {
  Elementwise elementwise{choose_map(op), is_8bit(op.input().type) ? 4 * kCheapGrain : kCostlyGrain};
  const UnaryKind kind = op.as<ir::Unary>()->kind;
  const ir::Tensor& input = op.input();
  if ((kind == kSqrt || kind == kRsqrt) && input.zero_point() > stored_range({}, input).min) {
    elementwise.check = reject_below(input, input.zero_point(), "the input");
  }
  return elementwise;
}

Map tabulated(FunctionRef<void(const uint8_t*, uint8_t*, size_t)> map) {
  std::array<uint8_t, 256> table{};
  std::array<uint8_t, table.size() + kReadSlack> bytes{};
  std::iota(bytes.begin(), bytes.end(), uint8_t{0});
  map(bytes.data(), table.data(), table.size());
  return compute::look_up_bytes(table);
}

template <typename Real>
compute::Polyline make_polyline(Real input_scale, int32_t input_zero_point, Real output_scale,
                                FunctionRef<Real(Real)> function) {
  constexpr int kSegments = compute::Polyline::kSegments;
  const Real first = input_scale * static_cast<Real>(-32768 - input_zero_point);
  const Real last = input_scale * static_cast<Real>(32767 - input_zero_point);
  const Real width = (last - first) / kSegments;
  const Real to_steps = 65536 / (output_scale * 32767 - output_scale * -32768);
  std::array<int16_t, kSegments + 1> points{};
  for (int i = 0; i < kSegments; ++i) {
    // A point moves by half of the error at its segment's middle.
    const Real x = first + i * width;
    const Real start = std::round(function(x) * to_steps);
    const Real on_line = std::round((function(first + (i + 1) * width) * to_steps + start) / 2);
    const Real error = on_line - std::round(function(x + width / 2) * to_steps);
    points[i] = compute::saturating_cast<int16_t>(std::isfinite(error) ? start - std::round(error / 2) : start);
  }
  points.back() = compute::saturating_cast<int16_t>(std::round(function(last) * to_steps));
  return compute::Polyline(points);
}

template compute::Polyline make_polyline(float, int32_t, float, FunctionRef<float(float)>);
template compute::Polyline make_polyline(double, int32_t, double, FunctionRef<double(double)>);

}  // namespace fastlite::steps
