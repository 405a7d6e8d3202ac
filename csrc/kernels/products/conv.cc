#include "kernels/support/checks.h"
#include "kernels/support/product_kernel.h"
#include "kernels/support/weight_checks.h"

namespace fastlite::kernels {
namespace {

class Conv final : public ProductKernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 3, 1);
    const Tensor& input = node.input(0);
    const Tensor& filter = node.input(1);
    expect_rank(input, 4, "the input");
    expect_rank(filter, 4, "the filter");
    expect_same_type(input, node.output());
    expect_weighted({input, filter, node.optional_input(2), node.output(), true}, 0);
    FL_CHECK(filter.shape[3] > 0 && input.shape[3] > 0 && input.shape[3] % filter.shape[3] == 0, "the input has ",
             input.shape[3], " channels, which is not a multiple of the filter's ", filter.shape[3]);
    const int groups = input.shape[3] / filter.shape[3];
    FL_CHECK(filter.shape[0] % groups == 0, filter.shape[0], " output channels cannot form ", groups, " groups");

    const auto [y, x] = slide_filter(node);
    conv_ = {y, x, groups, fused_clamp(node)};
    node.output().shape = {input.shape[0], y.outputs, x.outputs, filter.shape[0]};
  }

 private:
  ir::Op form(const Node& node) const override { return make_op(node, conv_, {0, 1, bias_input(node, 2)}); }

  ir::Conv conv_;
};

const bool kRegistered = register_kernel<Conv>("CONV_2D", {.types = "float32 float16 hybrid int8 uint8 int16"});

}  // namespace
}  // namespace fastlite::kernels
