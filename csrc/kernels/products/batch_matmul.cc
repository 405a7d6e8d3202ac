#include "kernels/support/checks.h"
#include "kernels/support/lowered_kernel.h"
#include "kernels/support/weight_checks.h"

namespace fastlite::kernels {
namespace {

Shape leading_axes(const Shape& shape) { return Shape(std::span(shape.begin(), shape.rank() - 2)); }

class BatchMatMul final : public LoweredKernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    const Tensor& a = node.input(0);
    const Tensor& b = node.input(1);
    expect_rank(a, 2, kMaxRank, "the left side");
    expect_rank(b, 2, kMaxRank, "the right side");
    expect_type(b, {DType::kFloat32, DType::kFloat16, DType::kInt8, DType::kInt16}, "the right side");
    const model::Options& options = node.options();
    product_ = {options.boolean("adj_x"), options.boolean("adj_y"), options.boolean("asymmetric_quantize_inputs")};
    const int column_axis = b.shape.rank() - (product_.transpose_b ? 2 : 1);
    expect_weighted({a, b, nullptr, node.output(), true}, column_axis);
    FL_CHECK(b.quantization->block_size == 0, "the right side cannot be quantized by blocks");
    FL_CHECK(a.shape.from_end(product_.transpose_a ? 1 : 0) == b.shape.from_end(product_.transpose_b ? 0 : 1),
             "cannot multiply ", a.shape, product_.transpose_a ? " transposed" : "", " by ", b.shape,
             product_.transpose_b ? " transposed" : "");

    Shape output = broadcast(leading_axes(a.shape), leading_axes(b.shape));
    output.push_back(a.shape.from_end(product_.transpose_a ? 0 : 1));
    output.push_back(b.shape[column_axis]);
    node.output().shape = output;
  }

  std::optional<ir::Op> lower(const Node& node) const override { return make_op(node, product_, {0, 1}); }

 private:
  ir::BatchMatMul product_;
};

const bool kRegistered = register_kernel<BatchMatMul>("BATCH_MATMUL", {.types = "float32 float16 hybrid int8 int16"});

}  // namespace
}  // namespace fastlite::kernels
