#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "compute/conversion/convert.h"
#include "compute/elementwise/elementwise.h"
#include "compute/elementwise/int16.h"
#include "steps/elementwise/maps.h"
#include "steps/epilogue.h"

namespace fastlite::steps {
namespace {

using compute::Map;
using enum BinaryKind;

// The reference leaves the operands as they are where this is false.
bool goes_by_scales(BinaryKind kind) {
  return kind == kAdd || kind == kSub || kind == kMul || kind == kDiv || kind == kSquaredDifference || kind == kPRelu;
}

std::optional<int> power_of_two(float scale) {
  const float exponent = std::log2(scale);
  if (std::abs(exponent - std::round(exponent)) >= 1e-3F) return std::nullopt;
  return static_cast<int>(std::round(exponent));
}

// For an int16 sum whose operands are only shifted, if its options and scales allow that.
std::optional<compute::ShiftedSum> align_by_shifts(const ir::Op& op) {
  const auto& [kind, clamp, shifts_int16] = *op.as<ir::Binary>();
  if (!shifts_int16 || op.output().type != DType::kInt16 || (kind != kAdd && kind != kSub)) return std::nullopt;
  const auto a = power_of_two(op.input(0).scale());
  const auto b = power_of_two(op.input(1).scale());
  const auto sum = power_of_two(op.output().scale());
  if (!a || !b || !sum || std::max(*a, *b) != *sum) return std::nullopt;
  return compute::ShiftedSum{*sum - *a, *sum - *b, kind == kSub, stored_range(clamp, op.output())};
}

compute::FixedBinary fixed_parameters(const ir::Op& op, const std::optional<compute::ShiftedSum>& sum) {
  const ir::Binary& binary = *op.as<ir::Binary>();
  const ir::Tensor& output = op.output();
  const double a = op.input(0).scale();
  const double b = op.input(1).scale();
  const bool wide = output.type == DType::kInt16;
  compute::FixedBinary fixed{{op.input(0).zero_point(), 0, {}},
                             {op.input(1).zero_point(), 0, {}},
                             {{}, output.zero_point(), stored_range(binary.clamp, output)}};
  if (binary.kind == kMul || binary.kind == kPRelu) {
    fixed.a.factor = to_multiplier(a / output.scale());
    fixed.result.factor = to_multiplier(a * b / output.scale());
  } else if (binary.kind == kDiv) {
    fixed.result.factor = to_multiplier(a / (b * output.scale()));
  } else if (sum) {
    constexpr int32_t kOne = std::numeric_limits<int32_t>::max();
    fixed.a.factor = {kOne, -std::min(sum->a_bits, 31)};
    fixed.b.factor = {kOne, -std::min(sum->b_bits, 31)};
    fixed.result.factor = {kOne, 0};
  } else {
    // Both operands go to one scale, with as many bits of fraction as the result has room for.
    const bool squares = binary.kind == kSquaredDifference;
    const int bits = squares ? (wide ? 0 : 7) : (wide ? 15 : 20);
    const double common = 2.0 * std::max(a, b);
    const double step = std::ldexp(common, -bits);
    fixed.a.left_shift = fixed.b.left_shift = bits;
    fixed.a.factor = to_multiplier(a / common);
    fixed.b.factor = to_multiplier(b / common);
    fixed.result.factor = to_multiplier((squares ? step * step : step) / output.scale());
  }
  return fixed;
}

Map scaled_arithmetic(const ir::Op& op, Rounding rounding) {
  const auto& [kind, clamp, shifts_int16] = *op.as<ir::Binary>();
  const ir::Tensor& a = op.input(0);
  const ir::Tensor& b = op.input(1);
  const ir::Tensor& output = op.output();
  if (rounding == Rounding::kXnnpack && is_8bit(a.type)) {
    // Past this ratio the quick sum's factors would not fit.
    const bool fits = std::max(a.scale(), b.scale()) < output.scale() * 0x1p19F;
    if ((kind == kAdd || kind == kSub) && fits) {
      return compute::fast_add(a.type, quantized_add(a, b, output, clamp, kind == kSub));
    }
    if (const float scale = a.scale() * b.scale() / output.scale(); kind == kMul && scale < 0x1p15F) {
      return compute::fast_multiply(
          a.type, {a.zero_point(), b.zero_point(), scale, output.zero_point(), stored_range(clamp, output)});
    }
  }
  const bool centred = a.zero_point() == 0 && b.zero_point() == 0 && output.zero_point() == 0;
  const auto sum = align_by_shifts(op);
  if (sum && centred && std::max(sum->a_bits, sum->b_bits) <= compute::ShiftedSum::kMostBits) {
    return compute::shifted_sum(*sum);
  }
  const Map map = compute::fixed_binary(kind, a.type, fixed_parameters(op, sum));
  return compute::working_in(a.type, map, {a.type, b.type}, output.type);
}

Map scaled_comparison(BinaryKind kind, const ir::Tensor& a, const ir::Tensor& b) {
  if (a.type == DType::kInt16 && a.scale() == b.scale() && a.zero_point() == b.zero_point()) {
    return compute::comparison(kind, a.type);
  }
  if (a.type == DType::kInt16 && a.zero_point() == 0 && b.zero_point() == 0 && kind != kEqual && kind != kNotEqual) {
    return compute::order_int16(kind, a.scale(), b.scale());
  }
  const compute::Conversion bools{{}, 1};
  if (!is_8bit(a.type) || std::max(a.scale(), b.scale()) >= 1) {
    return compute::with_conversions(compute::comparison(kind, DType::kFloat32), {to_real(a), to_real(b)}, bools);
  }
  // The reference compares real values with eight bits of fraction.
  const auto to_fixed = [](const ir::Tensor& tensor) {
    const Multiplier factor = to_multiplier(tensor.scale());
    const Map map = compute::rescale({tensor.zero_point(), 8, factor, false, {factor, 0, {}}});
    return compute::Conversion{compute::working_in(DType::kInt32, map, {tensor.type}, DType::kInt32), 1};
  };
  return compute::with_conversions(compute::comparison(kind, DType::kInt32), {to_fixed(a), to_fixed(b)}, bools);
}

// Exponents that need no logarithm.
Map constant_power(const ir::Tensor& exponent) {
  if (exponent.type != DType::kFloat32 || !exponent.constant || exponent.elements() != 1) return {};
  float value = 0;
  std::memcpy(&value, exponent.constant->bytes().get(), sizeof(value));
  if (value == 0.5F || value == -0.5F) return compute::half_power(value < 0);
  if (value == 2) return compute::float_unary(UnaryKind::kSquare);
  return value == 3 ? compute::cube() : Map();
}

// With a constant scalar on one side, an operator on bytes is a table.
void tabulate_if_possible(const ir::Op& op, Elementwise& elementwise) {
  const size_t scalar = op.input(1).constant ? 1 : 0;
  if (!is_8bit(op.input().type) || element_size(op.output().type) != 1 || elementwise.check ||
      !op.input(scalar).constant || op.input(scalar).elements() != 1) {
    return;
  }
  std::array<std::byte, 256 + kReadSlack> repeated{};
  repeated.fill(*op.input(scalar).constant->bytes());
  const Map table = tabulated([&](const uint8_t* bytes, uint8_t* results, size_t count) {
    const void* inputs[] = {bytes, bytes};
    inputs[scalar] = repeated.data();
    elementwise.map(inputs, results, count);
  });
  elementwise = {table, 4 * kCheapGrain, 1 - scalar};
}

std::unique_ptr<Step> compile_binary(const ir::Op& op, const Setup& setup) {
  return make_map_step(op, binary_map(op, setup.rounding));
}

std::unique_ptr<Step> compile_select(const ir::Op& op, const Setup& /*setup*/) {
  return make_map_step(op, select_map(op));
}

const bool kRegistered = register_step<ir::Binary>(compile_binary) && register_step<ir::Select>(compile_select);

}  // namespace

Elementwise select_map(const ir::Op& op) {
  return {.map = compute::select(element_size(op.output().type)), .input_count = 3};
}

Elementwise binary_map(const ir::Op& op, Rounding rounding) {
  const auto& [kind, clamp, shifts_int16] = *op.as<ir::Binary>();
  const ir::Tensor& a = op.input(0);
  const ir::Tensor& b = op.input(1);
  if (const Map power = kind == kPow ? constant_power(b) : Map()) return {power};

  const DType type = a.type;
  const bool scaled = is_scaled(a) && (goes_by_scales(kind) || compute::is_comparison(kind));
  const bool divides = kind == kDiv || kind == kFloorDiv || kind == kFloorMod;
  Elementwise elementwise{.map = {}, .input_count = 2};
  if ((scaled && (rounding == Rounding::kReference || !is_8bit(type))) || divides || kind == kPow || kind == kAtan2)
    elementwise.grain = kCostlyGrain;
  if (is_float(type)) {
    elementwise.map =
        compute::working_in(DType::kFloat32, compute::float_binary(kind, clamp), {type, type}, op.output().type);
  } else if (is_one_of(type, DType::kFloat64, DType::kComplex64)) {
    elementwise.map = compute::scalar_binary(kind, type, clamp);
  } else if (scaled) {
    elementwise.map = goes_by_scales(kind) ? scaled_arithmetic(op, rounding) : scaled_comparison(kind, a, b);
  } else {
    elementwise.map = compute::integer_binary(kind, type, clamp);
  }
  const bool is_real = is_float(type) || type == DType::kFloat64;
  if (divides && (!is_real || (is_float(type) && kind == kFloorDiv))) {
    elementwise.check = reject_zero(b, scaled ? b.zero_point() : 0);
  }
  if (kind == kPow && !is_real) elementwise.check = reject_below(b, 0, "an integer exponent");
  if (elementwise.map) tabulate_if_possible(op, elementwise);
  return elementwise;
}

}  // namespace fastlite::steps
