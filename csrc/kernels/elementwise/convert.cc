#include "kernels/support/checks.h"
#include "kernels/support/listed_types.h"
#include "kernels/support/lowered_kernel.h"
#include "steps/elementwise/maps.h"

namespace fastlite::kernels {
namespace {

struct ConvertOperator {
  std::string_view name;
  UnaryKind kind;
  std::string_view types;
  std::string_view output_types;
};

constexpr std::string_view kCastTypes =
    "float32 float16 bfloat16 float64 int8 uint8 int16 uint16 int32 uint32 int64 bool complex64 int4 uint4 int2";

constexpr ConvertOperator kOperators[] = {
    {"CAST", UnaryKind::kCast, kCastTypes, kCastTypes},
    {"QUANTIZE", UnaryKind::kConvert, "float32 float16 int8 uint8 int16 int32",
     "float32 float16 int8 uint8 int16 int32 int4 uint4"},
    {"DEQUANTIZE", UnaryKind::kConvert, "float16 bfloat16 int8 uint8 int16 int4 uint4 int2", "float32 float16"},
};

using steps::is_float;

class Convert final : public LoweredKernel {
 public:
  explicit Convert(const ConvertOperator& row) : row_(row) {}

  void infer(Node& node) override {
    node.expect_counts(1, 1);
    const Tensor& input = node.input();
    Tensor& output = node.output();
    expect_listed_type(input, row_.types, "the input");
    expect_listed_type(output, row_.output_types, "the output");
    output.shape = input.shape;
    if (row_.kind == UnaryKind::kCast) return;
    if (is_float(input.type) && !is_float(output.type)) {
      FL_CHECK(output.type != DType::kInt32, "a float cannot be quantized to int32");
      expect_scales(output, input.shape, "the output");
    } else if (is_float(output.type)) {
      if (!is_float(input.type)) expect_scales(input, input.shape, "the input");
    } else {
      FL_CHECK(element_bits(output.type) >= 8, input.type, " cannot be requantized to ", output.type);
      expect_quantized(input, "the input");
      expect_quantized(output, "the output");
    }
  }

  std::optional<ir::Op> lower(const Node& node) const override { return make_op(node, ir::Unary{row_.kind}); }

 private:
  const ConvertOperator& row_;
};

const bool kRegistered = register_table<Convert, kOperators>();

}  // namespace
}  // namespace fastlite::kernels
