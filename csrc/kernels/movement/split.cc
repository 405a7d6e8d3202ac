#include "kernels/support/checks.h"
#include "kernels/support/moving_kernel.h"

namespace fastlite::kernels {
namespace {

class Splitting : public MovingKernel {
 protected:
  Splitting(const Node& node, std::string_view count_option, int input) : input_(input) {
    const int64_t count = node.options().integer(count_option);
    FL_CHECK(count == node.output_count() && count > 0, count_option, " is ", count, ", but the node has ",
             node.output_count(), " outputs");
  }

  // Checks the node, and returns the shape of the tensor to split.
  const Shape& whole(const Node& node, int inputs) const {
    node.expect_counts(inputs, node.output_count());
    for (const Tensor* output : node.outputs()) expect_same_type(node.input(input_), *output);
    return node.input(input_).shape;
  }

  ir::Split split_;

 private:
  ir::Op form(const Node& node) const override { return make_op(node, split_, {input_}); }

  int input_;
};

class Split final : public Splitting {
 public:
  explicit Split(const Node& node) : Splitting(node, "num_splits", 1) {}

  void infer(Node& node) override {
    Shape shape = whole(node, 2);
    expect_indices(node.input(0), 1, "the axis");
    if (!node.require_values({0})) return;
    const int axis = split_.axis = shape.axis(indices_of(node.input(0))[0]);
    FL_CHECK(shape[axis] % node.output_count() == 0, "cannot split axis ", axis, " of shape ", shape, " into ",
             node.output_count(), " equal parts");
    shape.set(axis, shape[axis] / node.output_count());
    for (Tensor* output : node.outputs()) output->shape = shape;
  }
};

class SplitV final : public Splitting {
 public:
  explicit SplitV(const Node& node) : Splitting(node, "num_splits", 0) {}

  void infer(Node& node) override {
    const Shape& input = whole(node, 3);
    expect_indices(node.input(1), node.output_count(), "the list of sizes");
    expect_indices(node.input(2), 1, "the axis");
    if (!node.require_values({1, 2})) return;
    const int axis = split_.axis = input.axis(indices_of(node.input(2))[0]);
    const steps::Indices sizes = indices_of(node.input(1));
    int64_t left = input[axis];
    int free_parts = 0;
    bool fits = true;
    for (int i = 0; fits && i < node.output_count(); ++i) {
      fits = sizes[i] == -1 ? ++free_parts == 1 : sizes[i] >= 0 && sizes[i] <= left;
      if (sizes[i] > 0) left -= sizes[i];
    }
    FL_CHECK(fits && (left == 0 || free_parts == 1), "cannot split axis ", axis, " of shape ", input,
             " into the sizes ", sizes);
    for (int i = 0; i < node.output_count(); ++i) {
      Shape shape = input;
      shape.set(axis, sizes[i] == -1 ? left : sizes[i]);
      node.output(i).shape = shape;
    }
  }
};

class Unpack final : public Splitting {
 public:
  explicit Unpack(const Node& node) : Splitting(node, "num", 0), axis_(node.options().integer("axis")) {}

  void infer(Node& node) override {
    Shape shape = whole(node, 1);
    split_ = {.axis = shape.axis(axis_), .unstacks = true};
    FL_CHECK(shape[split_.axis] == node.output_count(), "cannot unpack axis ", axis_, " of shape ", shape, " into ",
             node.output_count(), " outputs");
    shape.erase(split_.axis);
    for (Tensor* output : node.outputs()) output->shape = shape;
  }

 private:
  int64_t axis_;
};

const bool kRegistered = register_kernel<Split>("SPLIT", {.types = kAnyType}) &&
                         register_kernel<SplitV>("SPLIT_V", {.types = kAnyType}) &&
                         register_kernel<Unpack>("UNPACK", {.types = kAnyType});

}  // namespace
}  // namespace fastlite::kernels
