#include "compute/conversion/convert.h"
#include "compute/elementwise/elementwise.h"
#include "ir/clamp.h"
#include "steps/elementwise/maps.h"

namespace fastlite::steps {
namespace {

int64_t grain_of(UnaryKind kind) {
  using enum UnaryKind;
  for (const UnaryKind costly : {kCos, kElu, kExp, kGelu, kGeluTanh, kLog, kLogistic, kSin, kTanh}) {
    if (kind == costly) return kCostlyGrain;
  }
  return kCheapGrain;
}

// One side is a float.
compute::Map real_conversion(const ir::Tensor& input, const ir::Tensor& output, Rounding rounding) {
  if (is_float(input.type) && is_float(output.type)) return compute::cast(input.type, output.type);
  if (is_float(output.type)) {
    return compute::with_conversions(to_real(input).map, {{{}, element_size(input.type)}}, from_real(output, rounding));
  }
  return compute::with_conversions(from_real(output, rounding).map, {to_real(input)}, {{}, element_size(output.type)});
}

bool needs_stages(const ir::Tensor& tensor, UnaryKind kind) {
  return element_bits(tensor.type) < 8 ||
         (kind == UnaryKind::kConvert && tensor.quantized() && !tensor.quantization->per_tensor());
}

std::unique_ptr<Step> compile_unary(const ir::Op& op, const Setup& setup) {
  const UnaryKind kind = op.as<ir::Unary>()->kind;
  if (needs_stages(op.input(), kind) || needs_stages(op.output(), kind)) return compile_staged_conversion(op);
  return make_map_step(op, unary_map(op, setup.rounding));
}

const bool kRegistered = register_step<ir::Unary>(compile_unary);

}  // namespace

compute::Conversion to_real(const ir::Tensor& tensor) {
  if (is_float(tensor.type)) return compute::conversion_from(tensor.type, DType::kFloat32);
  return {compute::dequantize(tensor.type, tensor.scale(), tensor.zero_point()), element_size(tensor.type)};
}

compute::Conversion from_real(const ir::Tensor& tensor, Rounding rounding) {
  if (is_float(tensor.type)) return compute::conversion_to(tensor.type, DType::kFloat32);
  const compute::Quantizer quantizer{tensor.scale(), tensor.zero_point(), stored_range({}, tensor),
                                     rounding == Rounding::kReference};
  return {compute::quantize(tensor.type, quantizer), element_size(tensor.type)};
}

Elementwise unary_map(const ir::Op& op, Rounding rounding) {
  const auto& [kind, clamp, slope] = *op.as<ir::Unary>();
  const ir::Tensor& input = op.input();
  const ir::Tensor& output = op.output();
  const DType type = input.type;
  if (kind == UnaryKind::kCast) return {compute::cast(type, output.type)};
  if (kind == UnaryKind::kConvert && (is_float(type) || is_float(output.type))) {
    return {real_conversion(input, output, rounding)};
  }
  if (kind == UnaryKind::kConvert || is_scaled(input)) return quantized_unary_map(op);

  if (is_half(type) && kind == UnaryKind::kNeg) return {compute::negate_halves()};
  if (is_float(type)) {
    return {compute::working_in(DType::kFloat32, compute::float_unary(kind, {clamp, slope}), {type}, type),
            grain_of(kind)};
  }
  if (type == DType::kFloat64) return {compute::double_unary(kind)};
  const DType working = type == DType::kUInt8 ? DType::kInt16 : type;
  return {compute::working_in(working, compute::integer_unary(kind, working, clamp), {type}, type)};
}

}  // namespace fastlite::steps
