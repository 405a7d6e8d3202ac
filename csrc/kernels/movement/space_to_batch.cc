#include <algorithm>

#include "kernels/support/checks.h"
#include "kernels/support/moving_kernel.h"

namespace fastlite::kernels {
namespace {

class SpaceAndBatch final : public MovingKernel {
 public:
  explicit SpaceAndBatch(bool to_batch) : to_batch_(to_batch) {}

  void infer(Node& node) override {
    node.expect_counts(3, 1);
    expect_same_type(node.input(), node.output());
    expect_rank(node.input(), 3, 4, "the input");
    const Shape& input = node.input().shape;
    const int spatial_axes = input.rank() - 2;
    const std::string_view margin_name = to_batch_ ? "the table of paddings" : "the table of crops";
    expect_indices(node.input(1), spatial_axes, "the block shape");
    expect_indices(node.input(2), 2 * spatial_axes, margin_name);
    if (!node.require_values({1, 2})) return;

    const steps::Indices block_shape = indices_of(node.input(1));
    const steps::Indices margins = indices_of(node.input(2));
    Shape shape = input;
    blocks_ = {};
    for (int i = 0; i < spatial_axes; ++i) {
      const int64_t block = block_shape[i];
      const int64_t before = margins[2 * i];
      const int64_t after = margins[2 * i + 1];
      FL_CHECK(block > 0 && block <= INT32_MAX, "the block shape ", block_shape, " is out of range");
      FL_CHECK(std::min(before, after) >= 0 && std::max(before, after) <= INT32_MAX, margin_name, " ", margins,
               " is out of range");
      if (to_batch_) {
        const int64_t padded = before + input[i + 1] + after;
        FL_CHECK(padded % block == 0, "axis ", i + 1, " of shape ", input, ", padded to ", padded,
                 ", is not a multiple of the block size ", block);
        shape.set(i + 1, padded / block);
        shape.set(0, shape[0] * block);
      } else {
        FL_CHECK(shape[0] % block == 0, "the batch of shape ", input, " does not divide into blocks of ", block_shape);
        FL_CHECK(before + after <= input[i + 1] * block, "cannot crop ", before, " and ", after,
                 " from an axis of size ", input[i + 1] * block);
        shape.set(0, shape[0] / block);
        shape.set(i + 1, input[i + 1] * block - before - after);
      }
      (i == 0 ? blocks_.y : blocks_.x) = {static_cast<int>(block), static_cast<int>(before), static_cast<int>(after)};
    }
    node.output().shape = shape;
  }

 private:
  ir::Op form(const Node& node) const override {
    return to_batch_ ? make_op(node, ir::SpaceToBatch{blocks_}) : make_op(node, ir::BatchToSpace{blocks_});
  }

  bool to_batch_;
  ir::SpatialBlocks blocks_;
};

const bool kRegistered = register_kernel<SpaceAndBatch, true>("SPACE_TO_BATCH_ND", {.types = kAnyType}) &&
                         register_kernel<SpaceAndBatch, false>("BATCH_TO_SPACE_ND", {.types = kAnyType});

}  // namespace
}  // namespace fastlite::kernels
