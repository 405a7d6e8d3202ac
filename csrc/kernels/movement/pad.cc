#include <algorithm>

#include "kernels/support/checks.h"
#include "kernels/support/moving_kernel.h"

namespace fastlite::kernels {
namespace {

using Kind = ir::Pad::Kind;

class Pad final : public MovingKernel {
 public:
  Pad(const Node& node, bool mirrors) {
    if (mirrors) pad_.kind = node.options().enumerator("mode") == "REFLECT" ? Kind::kReflect : Kind::kSymmetric;
  }

  void infer(Node& node) override {
    node.expect_counts(2, pad_.kind == Kind::kConstant ? 3 : 2, 1);
    expect_same_type(node.input(), node.output());
    if (const Tensor* value = node.optional_input(2)) expect_one_value(*value, node.output(), "the fill value");
    const Shape& input = node.input().shape;
    expect_indices(node.input(1), 2 * input.rank(), "the table of paddings");
    if (!node.require_values({1})) return;

    const steps::Indices paddings = indices_of(node.input(1));
    Shape shape;
    for (int axis = 0; axis < input.rank(); ++axis) {
      const int64_t before = paddings[2 * axis];
      const int64_t after = paddings[2 * axis + 1];
      const int64_t most =
          pad_.kind == Kind::kConstant ? INT32_MAX : std::max(input[axis] - (pad_.kind == Kind::kReflect ? 1 : 0), 0);
      FL_CHECK(std::min(before, after) >= 0 && std::max(before, after) <= most, "cannot pad axis ", axis, " of shape ",
               input, " by ", before, " and ", after, ": each must be from 0 to ", most);
      shape.push_back(before + input[axis] + after);
      pad_.before[axis] = static_cast<int32_t>(before);
      pad_.after[axis] = static_cast<int32_t>(after);
    }
    node.output().shape = shape;
  }

 private:
  ir::Op form(const Node& node) const override { return make_op(node, pad_, {0, 2}); }

  ir::Pad pad_{.kind = Kind::kConstant};
};

const bool kRegistered = register_kernel<Pad, false>("PAD", {.types = kAnyType}) &&
                         register_kernel<Pad, false>("PADV2", {.types = kAnyType}) &&
                         register_kernel<Pad, true>("MIRROR_PAD", {.types = kAnyType});

}  // namespace
}  // namespace fastlite::kernels
