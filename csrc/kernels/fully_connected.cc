#include "kernels/checks.h"
#include "kernels/lowered_kernel.h"
#include "kernels/weighted.h"

namespace fastlite::kernels {
namespace {

class FullyConnected final : public LoweredKernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 3, 1);
    const Shape& input = node.input(0).shape;
    const Tensor& weights = node.input(1);
    expect_rank(weights, 2, "the weight tensor");
    expect_weighted({node.input(0), weights, node.optional_input(2), node.output()}, 0);
    const model::Options& options = node.options();
    product_ = {fused_clamp(node), options.boolean("asymmetric_quantize_inputs")};

    const int units = weights.shape[0];
    const int depth = weights.shape[1];
    Shape& output = node.output().shape;
    if (options.boolean("keep_num_dims") || depth == 0) {
      FL_CHECK(input.rank() > 0 && input.from_end(0) == depth, "the input has shape ", input,
               ", but the weights expect a last axis of ", depth);
    }
    if (options.boolean("keep_num_dims")) {
      output = input;
      output.set(input.rank() - 1, units);
    } else if (depth == 0) {
      output = {input.elements(0, input.rank() - 1), units};
    } else {
      FL_CHECK(input.elements() % depth == 0, "the input has shape ", input, ", which does not divide into rows of ",
               depth, " for the weights");
      output = {input.elements() / depth, units};
    }
  }

  std::optional<ir::Op> lower(const Node& node) const override {
    return make_op(node, product_, {0, 1, bias_input(node, 2)});
  }

 private:
  ir::FullyConnected product_;
};

const bool kRegistered = register_kernel<FullyConnected>("FULLY_CONNECTED", {.types = "float32 int8 uint8 int16"});

}  // namespace
}  // namespace fastlite::kernels
