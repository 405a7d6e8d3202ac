// The operators that compute with shapes.

#include <algorithm>

#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::kernels {
namespace {

void expect_size_type(const Tensor& output) { expect_type(output, {DType::kInt32, DType::kInt64}, "the output"); }

class ShapeOf final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_size_type(node.output());
    expect_stated_type(node, "out_type", node.output());
    node.output().shape = {node.input().shape.rank()};
  }
  bool reads(const Node& /*node*/, int /*input*/) const override { return false; }
  void eval(Node& node) override { write_integers(node.input().shape, node.output()); }
};

class Rank final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_size_type(node.output());
    node.output().shape = {};
  }
  bool reads(const Node& /*node*/, int /*input*/) const override { return false; }
  void eval(Node& node) override { write_integers(Shape{node.input().shape.rank()}, node.output()); }
};

class BroadcastArgs final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_size_type(node.output());
    node.output().shape = {std::max(node.input(0).elements(), node.input(1).elements())};
  }
  void eval(Node& node) override {
    write_integers(
        broadcast(shape_from(node.input(0), "the first shape"), shape_from(node.input(1), "the second shape")),
        node.output());
  }
};

constexpr KernelTraits kReadsShape{.types = kAnyType, .reads_only_shapes = true};
const bool kRegistered = register_kernel<ShapeOf>("SHAPE", kReadsShape) && register_kernel<Rank>("RANK", kReadsShape) &&
                         register_kernel<BroadcastArgs>("BROADCAST_ARGS", {.types = "int32 int64"});

}  // namespace
}  // namespace fastlite::kernels
