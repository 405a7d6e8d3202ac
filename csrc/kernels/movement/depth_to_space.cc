#include "kernels/support/checks.h"
#include "kernels/support/moving_kernel.h"

namespace fastlite::kernels {
namespace {

class DepthAndSpace final : public MovingKernel {
 public:
  DepthAndSpace(const Node& node, bool to_space)
      : block_(static_cast<int>(node.options().integer("block_size"))), to_space_(to_space) {
    FL_CHECK(block_ > 0, "block_size is ", block_, "; it must be positive");
  }

  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_same_type(node.input(), node.output());
    expect_rank(node.input(), 4, "the input");
    const Shape& input = node.input().shape;
    const int64_t block = block_;
    if (to_space_) {
      FL_CHECK(input[3] % (block * block) == 0, "the depth of shape ", input, " is not a multiple of ", block, " x ",
               block);
      node.output().shape = {input[0], input[1] * block, input[2] * block, input[3] / (block * block)};
    } else {
      FL_CHECK(input[1] % block == 0 && input[2] % block == 0, "the height and width of shape ", input,
               " are not multiples of ", block);
      Shape shape{input[0], input[1] / block, input[2] / block, input[3] * block};
      shape.set(3, shape[3] * block);
      node.output().shape = shape;
    }
  }

 private:
  ir::Op form(const Node& node) const override {
    return to_space_ ? make_op(node, ir::DepthToSpace{block_}) : make_op(node, ir::SpaceToDepth{block_});
  }

  int block_;
  bool to_space_;
};

const bool kRegistered = register_kernel<DepthAndSpace, true>("DEPTH_TO_SPACE", {.types = kAnyType}) &&
                         register_kernel<DepthAndSpace, false>("SPACE_TO_DEPTH", {.types = kAnyType});

}  // namespace
}  // namespace fastlite::kernels
