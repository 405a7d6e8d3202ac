#include "kernels/support/checks.h"
#include "kernels/support/product_kernel.h"
#include "kernels/support/weight_checks.h"

namespace fastlite::kernels {
namespace {

void check_types(const Node& node) {
  const Tensor& input = node.input();
  const Tensor& filter = node.input(1);
  expect_same_type(input, node.output());
  if (input.type == DType::kUInt8) {
    expect_type(filter, {DType::kUInt8}, "the filter");
  } else if (filter.type != input.type || input.type == DType::kInt16) {
    expect_type(filter, {DType::kInt8, DType::kInt4}, "the filter");
  }
  expect_weighted({input, filter, node.optional_input(2), node.output(), true}, 3);
  if (!is_one_of(input.type, DType::kFloat32, DType::kFloat16) && bias_input(node, 2) >= 0) {
    expect_type(node.input(2), {input.type == DType::kInt16 ? DType::kInt64 : DType::kInt32}, "the bias");
  }
  FL_CHECK(input.type != DType::kInt16 || input.zero_point() == 0, "the int16 input has the zero point ",
           input.zero_point(), "; expected 0");
}

class DepthwiseConv final : public ProductKernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 3, 1);
    const Shape& input = node.input().shape;
    const Shape& filter = node.input(1).shape;
    expect_rank(node.input(), 4, "the input");
    expect_rank(node.input(1), 4, "the filter");
    FL_CHECK(filter[0] == 1, "the filter has shape ", filter, "; its first dimension must be 1");
    // The depth_multiplier option is often wrong, so it follows from the shapes.
    FL_CHECK(input[3] > 0 && filter[3] % input[3] == 0, "the filter's ", filter[3],
             " channels are not a multiple of the input's ", input[3]);
    check_types(node);

    const auto [y, x] = slide_filter(node);
    attributes_ = {y, x, filter[3] / input[3], fused_clamp(node)};
    node.output().shape = {input[0], y.outputs, x.outputs, filter[3]};
  }

 private:
  ir::Op form(const Node& node) const override { return make_op(node, attributes_, {0, 1, bias_input(node, 2)}); }

  ir::DepthwiseConv attributes_;
};

const bool kRegistered =
    register_kernel<DepthwiseConv>("DEPTHWISE_CONV_2D", {.types = "float32 float16 hybrid int8 uint8 int16"});

}  // namespace
}  // namespace fastlite::kernels
