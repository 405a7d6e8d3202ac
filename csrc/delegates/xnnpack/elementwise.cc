#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "delegates/xnnpack/operators.h"

namespace fastlite::xnnpack {
namespace {

using UnaryKind = ir::Unary::Kind;
using BinaryKind = ir::Binary::Kind;

template <typename Kind, typename Code>
struct Function {
  Kind kind;
  Code code;
  bool quantized;  // whether it is taken for 8-bit tensors too
};

// Those that XNNPACK has only as scalar loops are left to the builtin kernels.
constexpr Function<UnaryKind, xnn_unary_operator> kUnary[] = {
    {UnaryKind::kAbs, xnn_unary_abs, true},
    {UnaryKind::kCeil, xnn_unary_ceiling, false},
    {UnaryKind::kClamp, xnn_unary_clamp, true},
    {UnaryKind::kConvert, xnn_unary_convert, true},
    {UnaryKind::kElu, xnn_unary_elu, true},
    {UnaryKind::kExp, xnn_unary_exp, false},
    {UnaryKind::kFloor, xnn_unary_floor, false},
    {UnaryKind::kGelu, xnn_unary_gelu, true},
    {UnaryKind::kHardSwish, xnn_unary_hardswish, true},
    {UnaryKind::kLeakyRelu, xnn_unary_leaky_relu, true},
    {UnaryKind::kLogistic, xnn_unary_sigmoid, true},
    {UnaryKind::kNeg, xnn_unary_negate, false},
    {UnaryKind::kRound, xnn_unary_bankers_rounding, false},
    {UnaryKind::kSquare, xnn_unary_square, false},
    {UnaryKind::kTanh, xnn_unary_tanh, true},
};
constexpr Function<BinaryKind, xnn_binary_operator> kBinary[] = {
    {BinaryKind::kAdd, xnn_binary_add, true},
    {BinaryKind::kSub, xnn_binary_subtract, true},
    {BinaryKind::kMul, xnn_binary_multiply, true},
    {BinaryKind::kDiv, xnn_binary_divide, false},
    {BinaryKind::kMaximum, xnn_binary_maximum, false},
    {BinaryKind::kMinimum, xnn_binary_minimum, false},
    {BinaryKind::kSquaredDifference, xnn_binary_squared_difference, false},
    {BinaryKind::kPRelu, xnn_binary_prelu, false},
};

template <typename Kind, typename Code, size_t kCount>
const Function<Kind, Code>* find(const Function<Kind, Code> (&table)[kCount], Kind kind) {
  const auto* found = std::ranges::find(table, kind, &Function<Kind, Code>::kind);
  return found != std::end(table) ? found : nullptr;
}

template <typename Kind, typename Code>
std::string decline_function(const Function<Kind, Code>* function, const ir::Op& op) {
  if (function == nullptr) return kNoOperator;
  if (is_8bit(op.input().type) && !function->quantized) return "XNNPACK has a fast kernel for it only in float32";
  return decline_activations(op, op.inputs.size());
}

std::string decline_conversion(const ir::Tensor& input, const ir::Tensor& output) {
  if (input.type == DType::kFloat16 && output.type == DType::kFloat32) return {};
  if (auto reason = decline_activation(input); !reason.empty()) return reason;
  if (auto reason = decline_activation(output); !reason.empty()) return reason;
  if (input.type != output.type) return {};
  return is_8bit(input.type) ? decline_ratio(input.scale() / output.scale(), -8, 7) : "it converts float32 to itself";
}

void emit_unary(const ir::Unary& unary, const ir::Tensor& input, const ir::Tensor& output, Program& program) {
  xnn_unary_params parameters{};
  if (unary.kind == UnaryKind::kElu) parameters.elu.alpha = 1;
  if (unary.kind == UnaryKind::kLeakyRelu) parameters.leaky_relu.negative_slope = unary.slope;
  if (unary.kind == UnaryKind::kClamp) parameters.clamp = {unary.clamp.min, unary.clamp.max};
  const xnn_quantization_params from = quantization(input);
  const xnn_quantization_params to = quantization(output);
  Operator result = create(xnn_create_unary_elementwise_nc, find(kUnary, unary.kind)->code, datatype(input),
                           datatype(output), &parameters, &from, &to, 0);
  check(xnn_reshape_unary_elementwise_nc(result, input.elements(), 1, 1, 1, program.threads()));
  program.add(std::move(result), xnn_setup_unary_elementwise_nc, {program.place(input), program.place(output)});
}

}  // namespace

void emit_clamp(const ir::Tensor& tensor, const FloatRange& clamp, Program& program) {
  if (is_8bit(tensor.type) ? stored_range(clamp, tensor) == stored_range({}, tensor) : clamp == FloatRange{}) return;
  emit_unary({.kind = UnaryKind::kClamp, .clamp = clamp}, tensor, tensor, program);
}

std::string decline(const ir::Unary& kind, const ir::Op& op) {
  if (kind.kind == UnaryKind::kConvert) return decline_conversion(op.input(), op.output());
  if (kind.kind == UnaryKind::kSqrt || kind.kind == UnaryKind::kRsqrt) {
    return "XNNPACK's square roots are NaN at infinity, and their reciprocals at zero";
  }
  if (kind.kind == UnaryKind::kLog) return "XNNPACK's logarithm is finite at infinity on most CPUs";
  if (auto reason = decline_function(find(kUnary, kind.kind), op); !reason.empty()) return reason;
  if (kind.kind != UnaryKind::kLeakyRelu) return decline_clamp(op.output(), kind.clamp);
  if (!std::isfinite(kind.slope)) return text("its slope is ", kind.slope);
  if (!is_8bit(op.input().type)) return {};
  const float ratio = op.input().scale() / op.output().scale();
  if (auto reason = decline_ratio(ratio, -8, 7); !reason.empty()) return reason;
  return decline_ratio(ratio * std::abs(kind.slope), -8, 6);
}

void emit(const ir::Unary& kind, const ir::Op& op, Program& program) {
  const ir::Tensor* input = &op.input();
#ifdef __x86_64__
  // XNNPACK's AVX-512 sigmoid is NaN for huge arguments, long after the function has become flat.
  if (kind.kind == UnaryKind::kLogistic && input->type == DType::kFloat32) {
    emit_unary({.kind = UnaryKind::kClamp, .clamp = {-128, 128}}, *input, op.output(), program);
    input = &op.output();
  }
#endif
  emit_unary(kind, *input, op.output(), program);
}

std::string decline(const ir::Binary& kind, const ir::Op& op) {
  if (auto reason = decline_function(find(kBinary, kind.kind), op); !reason.empty()) return reason;
  if (auto reason = decline_clamp(op.output(), kind.clamp); !reason.empty()) return reason;
  if (!is_8bit(op.input().type)) return {};
  const float a = op.input(0).scale();
  const float b = op.input(1).scale();
  const float result = op.output().scale();
  if (kind.kind == BinaryKind::kMul) return decline_ratio(a * b / result, -16, 8);
  if (auto reason = decline_ratio(a / result, -10, 8); !reason.empty()) return reason;
  return decline_ratio(b / result, -10, 8);
}

void emit(const ir::Binary& kind, const ir::Op& op, Program& program) {
  const ir::Tensor& a = op.input(0);
  const ir::Tensor& b = op.input(1);
  const std::array scales{quantization(a), quantization(b), quantization(op.output())};
  Operator result = create(xnn_create_binary_elementwise_nd, find(kBinary, kind.kind)->code, datatype(a), &scales[0],
                           &scales[1], &scales[2], 0);
  check(xnn_reshape_binary_elementwise_nd(result, a.shape.rank(), dims(a.shape).data(), b.shape.rank(),
                                          dims(b.shape).data(), program.threads()));
  program.add(std::move(result), xnn_setup_binary_elementwise_nd,
              {program.place(a), program.place(b), program.place(op.output())});
  emit_clamp(op.output(), kind.clamp, program);
}

}  // namespace fastlite::xnnpack
