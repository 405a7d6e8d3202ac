#include "kernels/support/checks.h"
#include "kernels/support/moving_kernel.h"

namespace fastlite::kernels {
namespace {

class Concatenation final : public MovingKernel {
 public:
  Concatenation(const Node& node, bool stacks) : axis_(node.options().integer("axis")), stacks_(stacks) {
    if (stacks) {
      const int64_t count = node.options().integer("values_count");
      FL_CHECK(count == node.input_count(), "values_count is ", count, ", but the node has ", node.input_count(),
               " inputs");
    } else {
      FL_CHECK(fused_clamp(node) == FloatRange{}, "a concatenation cannot have a fused activation");
    }
  }

  void infer(Node& node) override {
    node.expect_counts(node.input_count(), 1);
    const Shape& first = node.input().shape;
    // Scalars have no axis to join along, and make a vector.
    concat_.stacks = stacks_ || first.rank() == 0;
    Shape shape = first;
    if (concat_.stacks) shape.push_back(1);
    const int axis = concat_.axis = shape.axis(axis_);

    int64_t total = 0;
    for (int i = 0; i < node.input_count(); ++i) {
      expect_same_type(node.input(i), node.output());
      const Shape& part = node.input(i).shape;
      bool fits = part.rank() == first.rank();
      for (int other = 0; fits && other < first.rank(); ++other) {
        fits = part[other] == first[other] || (other == axis && !concat_.stacks);
      }
      FL_CHECK(fits, "input ", i, " has shape ", part, ", which does not fit input 0's ", first, " along axis ", axis);
      total += concat_.stacks ? 1 : part[axis];
    }
    shape = first;
    if (concat_.stacks) shape.insert(axis, 1);
    shape.set(axis, total);
    node.output().shape = shape;
  }

 private:
  ir::Op form(const Node& node) const override { return make_op_on_all_inputs(node, concat_); }

  int64_t axis_;
  bool stacks_;
  ir::Concat concat_;
};

const bool kRegistered = register_kernel<Concatenation, false>("CONCATENATION", {.types = kAnyType}) &&
                         register_kernel<Concatenation, true>("PACK", {.types = kAnyType});

}  // namespace
}  // namespace fastlite::kernels
