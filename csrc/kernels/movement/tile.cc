// The operators that repeat elements.

#include "kernels/support/checks.h"
#include "kernels/support/moving_kernel.h"

namespace fastlite::kernels {
namespace {

class Repeating : public MovingKernel {
  ir::Op form(const Node& node) const final { return make_op(node, ir::Tile{}); }
};

class Tile final : public Repeating {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_same_type(node.input(), node.output());
    const Shape& input = node.input().shape;
    expect_indices(node.input(1), input.rank(), "the list of multiples");
    if (!node.require_values({1})) return;
    const steps::Indices multiples = indices_of(node.input(1));
    Shape shape;
    for (int axis = 0; axis < input.rank(); ++axis) {
      FL_CHECK(multiples[axis] >= 0 && multiples[axis] <= INT32_MAX, "cannot tile by ", multiples);
      shape.push_back(input[axis] * multiples[axis]);
    }
    node.output().shape = shape;
  }
};

class BroadcastTo final : public Repeating {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_same_type(node.input(), node.output());
    if (!node.require_values({1})) return;
    const Shape shape = shape_from(node.input(1), "the shape");
    FL_CHECK(broadcast(node.input().shape, shape) == shape, "cannot broadcast shape ", node.input().shape, " to ",
             shape);
    node.output().shape = shape;
  }
};

class Fill final : public CopyingKernel {
 public:
  Fill() : CopyingKernel(1) {}

  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_one_value(node.input(1), node.output(), "the fill value");
    if (node.require_values({0})) node.output().shape = shape_from(node.input(0), "the shape");
  }

 private:
  compute::StridedCopy plan(const Node& node, size_t element_bytes) const override {
    if (node.output().elements() == 0) return {};
    return compute::StridedCopy::into_dense({{node.output().elements(), 0}}, element_bytes);
  }
};

class ZerosLike final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_same_type(node.input(), node.output());
    FL_CHECK(element_bits(node.output().type) > 0, "type ", node.output().type, " is not supported");
    node.output().shape = node.input().shape;
  }
  bool reads(const Node& /*node*/, int /*input*/) const override { return false; }
  void eval(Node& node) override { compute::fill({}, node.output().data, bytes_of(node.output())); }
};

const bool kRegistered = register_kernel<Tile>("TILE", {.types = kAnyType}) &&
                         register_kernel<BroadcastTo>("BROADCAST_TO", {.types = kAnyType}) &&
                         register_kernel<Fill>("FILL", {.types = kAnyType}) &&
                         register_kernel<ZerosLike>("ZEROS_LIKE", {.types = kAnyType, .reads_only_shapes = true});

}  // namespace
}  // namespace fastlite::kernels
