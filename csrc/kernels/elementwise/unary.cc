#include <cmath>

#include "compute/conversion/convert.h"
#include "kernels/support/checks.h"
#include "kernels/support/listed_types.h"
#include "kernels/support/lowered_kernel.h"

namespace fastlite::kernels {
namespace {

using enum UnaryKind;

struct UnaryOperator {
  std::string_view name;
  UnaryKind kind;
  std::string_view types;
  FloatRange clamp{};
};

constexpr std::string_view kFloats = "float32 float16 bfloat16 float64";
constexpr std::string_view kFloatsOrQuantized = "float32 float16 bfloat16 int8 uint8 int16";
constexpr std::string_view kAllFloatsOrQuantized = "float32 float16 bfloat16 float64 int8 uint8 int16";
constexpr std::string_view kAllNumbers = "float32 float16 bfloat16 float64 int8 uint8 int16 int32 int64";
constexpr std::string_view kFloatsOrIntegers = "float32 float16 bfloat16 int8 uint8 int16 int32 int64";

constexpr UnaryOperator kOperators[] = {
    {"ABS", kAbs, kAllNumbers},
    {"CEIL", kCeil, kFloats},
    {"COS", kCos, kFloats},
    {"ELU", kElu, kFloatsOrQuantized},
    {"EXP", kExp, kAllFloatsOrQuantized},
    {"FLOOR", kFloor, kFloats},
    {"GELU", kGelu, kFloatsOrQuantized},
    {"HARD_SWISH", kHardSwish, kFloatsOrQuantized},
    {"LEAKY_RELU", kLeakyRelu, kFloatsOrQuantized},
    {"LOG", kLog, kAllFloatsOrQuantized},
    {"LOGICAL_NOT", kLogicalNot, "bool"},
    {"LOGISTIC", kLogistic, kAllFloatsOrQuantized},
    {"NEG", kNeg, kAllNumbers},
    {"RELU", kClamp, kFloatsOrIntegers, {.min = 0}},
    {"RELU6", kClamp, kFloatsOrIntegers, {0, 6}},
    {"RELU_0_TO_1", kClamp, kFloatsOrIntegers, {0, 1}},
    {"RELU_N1_TO_1", kClamp, kFloatsOrIntegers, {-1, 1}},
    {"ROUND", kRound, kFloats},
    {"RSQRT", kRsqrt, kAllFloatsOrQuantized},
    {"SIGN", kSign, "float32 float16 bfloat16 float64 int32 int64"},
    {"SIN", kSin, kFloats},
    {"SQRT", kSqrt, kAllFloatsOrQuantized},
    {"SQUARE", kSquare, kFloats},
    {"TANH", kTanh, kAllFloatsOrQuantized},
};

class Unary final : public LoweredKernel {
 public:
  explicit Unary(const UnaryOperator& row) : row_(row) {}

  void infer(Node& node) override {
    node.expect_counts(1, 1);
    const Tensor& input = node.input();
    Tensor& output = node.output();
    expect_listed_type(input, row_.types, "the input");
    output.shape = input.shape;
    if (negates_into_floats(node)) return expect_quantized(input, "the input");
    expect_same_type(input, output);
    expect_all_or_none_quantized({&input, &output});
    const bool integers_need_scales = row_.types == kFloatsOrQuantized || row_.types == kAllFloatsOrQuantized;
    if (integers_need_scales && is_8bit(input.type)) expect_quantized(input, "the input");
    if (integers_need_scales && input.type == DType::kInt16) check_int16(input, output);
  }

  std::optional<ir::Op> lower(const Node& node) const override {
    if (negates_into_floats(node)) return std::nullopt;
    ir::Unary unary{row_.kind, row_.clamp};
    if (unary.kind == kGelu && node.options().boolean("approximate")) unary.kind = kGeluTanh;
    if (unary.kind == kLeakyRelu) unary.slope = node.options().real("alpha");
    return make_op(node, unary);
  }

  void prepare(Node& node) override {
    LoweredKernel::prepare(node);
    const Tensor& input = node.input();
    if (!has_step()) negate_ = compute::dequantize(input.type, -input.scale(), input.zero_point());
  }

  void eval(Node& node) override {
    has_step() ? LoweredKernel::eval(node)
               : negate_.apply(node.input().data, node.output().data, node.input().elements());
  }

 private:
  // With 16-bit activations, the converter sometimes leaves out the DEQUANTIZE before a float NEG.
  bool negates_into_floats(const Node& node) const {
    return row_.kind == kNeg && node.input().type == DType::kInt16 && node.output().type == DType::kFloat32;
  }

  void check_int16(const Tensor& input, const Tensor& output) const {
    expect_quantized(input, "the input");
    FL_CHECK(input.zero_point() == 0 && output.zero_point() == 0, "int16 needs zero points of 0, but they are ",
             input.zero_point(), " and ", output.zero_point());
    if (row_.kind != kLogistic && row_.kind != kTanh) return;
    FL_CHECK(std::abs(output.scale() * 32768 - 1) < 1e-3F, "an int16 output needs the scale 1/32768, but has ",
             output.scale());
  }

  const UnaryOperator& row_;
  compute::Map negate_;
};

const bool kRegistered = register_table<Unary, kOperators>();

}  // namespace
}  // namespace fastlite::kernels
