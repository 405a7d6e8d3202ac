#include "kernels/support/checks.h"
#include "kernels/support/product_kernel.h"
#include "kernels/support/weight_checks.h"

namespace fastlite::kernels {
namespace {

Shape leading_axes(const Shape& shape) { return Shape(std::span(shape.begin(), shape.rank() - 2)); }

class BatchMatMul final : public ProductKernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    const Tensor& a = node.input(0);
    const Tensor& b = node.input(1);
    expect_rank(a, 2, kMaxRank, "the left side");
    expect_rank(b, 2, kMaxRank, "the right side");
    const model::Options& options = node.options();
    product_ = {options.boolean("adj_x"), options.boolean("adj_y"), options.boolean("asymmetric_quantize_inputs")};
    const int column_axis = b.shape.rank() - (product_.transpose_b ? 2 : 1);
    expect_weighted({a, b, nullptr, node.output(), true}, column_axis);
    const int left_axis = a.shape.rank() - (product_.transpose_a ? 2 : 1);
    const int right_axis = b.shape.rank() - (product_.transpose_b ? 1 : 2);
    FL_CHECK(a.shape[left_axis] == b.shape[right_axis], "cannot multiply ", a.shape, " by ", b.shape, ": axis ",
             left_axis, " of the first differs from axis ", right_axis, " of the second");

    Shape output = broadcast(leading_axes(a.shape), leading_axes(b.shape));
    output.push_back(a.shape.from_end(product_.transpose_a ? 0 : 1));
    output.push_back(b.shape[column_axis]);
    node.output().shape = output;
  }

 private:
  ir::Op form(const Node& node) const override { return make_op(node, product_, {0, 1}); }

  ir::BatchMatMul product_;
};

const bool kRegistered = register_kernel<BatchMatMul>("BATCH_MATMUL", {.types = "float32 float16 hybrid int8 int16"});

}  // namespace
}  // namespace fastlite::kernels
