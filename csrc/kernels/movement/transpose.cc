#include <array>

#include "kernels/support/checks.h"
#include "kernels/support/moving_kernel.h"

namespace fastlite::kernels {
namespace {

class Transpose final : public MovingKernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_same_type(node.input(), node.output());
    const Shape& input = node.input().shape;
    expect_indices(node.input(1), input.rank(), "the permutation");
    if (!node.require_values({1})) return;
    const steps::Indices axes = indices_of(node.input(1));
    std::array<bool, kMaxRank> taken{};
    Shape shape;
    for (int i = 0; i < input.rank(); ++i) {
      const int axis = input.axis(axes[i]);
      FL_CHECK(!taken[axis], "the permutation ", axes, " repeats axis ", axis);
      taken[axis] = true;
      transpose_.permutation[i] = axis;
      shape.push_back(input[axis]);
    }
    node.output().shape = shape;
  }

 private:
  ir::Op form(const Node& node) const override { return make_op(node, transpose_); }

  ir::Transpose transpose_;
};

const bool kRegistered = register_kernel<Transpose>("TRANSPOSE", {.types = kAnyType});

}  // namespace
}  // namespace fastlite::kernels
