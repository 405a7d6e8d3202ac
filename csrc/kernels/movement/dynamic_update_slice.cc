#include <algorithm>
#include <functional>

#include "kernels/support/checks.h"
#include "kernels/support/moving_kernel.h"

namespace fastlite::kernels {
namespace {

class DynamicUpdateSlice final : public MovingKernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(3, 1);
    expect_same_type(node.input(0), node.output());
    expect_same_type(node.input(1), node.output());
    const Shape& operand = node.input(0).shape;
    const Shape& update = node.input(1).shape;
    expect_indices(node.input(2), operand.rank(), "the start");
    FL_CHECK(std::ranges::equal(update, operand, std::less_equal()), "an update of shape ", update,
             " does not fit in shape ", operand);
    node.output().shape = operand;
  }

 private:
  ir::Op form(const Node& node) const override { return make_op(node, ir::UpdateSlice{}, {0, 1, 2}); }
};

const bool kRegistered = register_kernel<DynamicUpdateSlice>("DYNAMIC_UPDATE_SLICE", {.types = kAnyType});

}  // namespace
}  // namespace fastlite::kernels
