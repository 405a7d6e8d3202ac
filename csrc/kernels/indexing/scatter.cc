// The operators that write values at listed places of a new tensor.

#include "kernels/indexing/scatter.h"

#include "kernels/support/checks.h"
#include "kernels/support/elements.h"
#include "kernels/support/region.h"

namespace fastlite::kernels {
namespace {

// Updates go into zeros, from {points, updates, shape}, or into a copy of a tensor, from {tensor, points, updates}.
class ScatterNd final : public Kernel {
 public:
  ScatterNd(compute::Combine combine, bool into_copy) : combine_(combine), into_copy_(into_copy) {}

  void infer(Node& node) override {
    node.expect_counts(3, 1);
    if (into_copy_) expect_same_type(node.input(0), node.output());
    expect_same_type(updates(node), node.output());
    accumulator_ = compute::Accumulator(node.output().type, combine_);
    if (!into_copy_ && !node.require_values({2})) return;
    const Shape shape = into_copy_ ? node.input(0).shape : shape_from(node.input(2), "the shape");
    expect_shape(updates(node), shape_at_points(points(node), shape), "the tensor of updates");
    node.output().shape = shape;
    count_ = points(node).shape.elements(0, points(node).shape.rank() - 1);
  }

  void prepare(Node& node) override { node.request_scratch(byte_size(DType::kInt64, {count_})); }

  void eval(Node& node) override {
    Tensor& output = node.output();
    const int axes = points(node).shape.from_end(0);
    auto* targets = reinterpret_cast<int64_t*>(node.scratch());
    indices_of(points(node)).flatten_points(count_, output.shape, axes, targets);
    into_copy_ ? output.assign(node.input(0)) : compute::fill({}, output.data, bytes_of(output));
    accumulator_.scatter(updates(node).data, output.data, targets, count_,
                         output.shape.elements(axes, output.shape.rank()));
  }

 private:
  const Tensor& points(const Node& node) const { return node.input(into_copy_ ? 1 : 0); }
  const Tensor& updates(const Node& node) const { return node.input(into_copy_ ? 2 : 1); }

  compute::Combine combine_;
  bool into_copy_;
  compute::Accumulator accumulator_;
  int64_t count_ = 0;
};

class SparseToDense final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(4, 1);
    const Tensor& points = node.input(0);
    const Tensor& values = node.input(2);
    expect_indices(points, "the index tensor");
    expect_rank(points, 0, 2, "the index tensor");
    expect_indices(node.input(1), points.shape.rank() == 2 ? points.shape[1] : 1, "the shape");
    expect_same_type(values, node.output());
    expect_one_value(node.input(3), node.output(), "the default value");
    count_ = points.shape.padded_to(1)[0];
    if (values.shape.rank() > 0) expect_shape(values, {count_}, "the tensor of values");
    accumulator_ = compute::Accumulator(values.type, compute::Combine::kReplace);
    if (node.require_values({1})) node.output().shape = shape_from(node.input(1), "the shape");
  }

  void prepare(Node& node) override { node.request_scratch(byte_size(DType::kInt64, {count_})); }

  void eval(Node& node) override {
    Tensor& output = node.output();
    auto* targets = reinterpret_cast<int64_t*>(node.scratch());
    indices_of(node.input(0)).flatten_points(count_, output.shape, output.shape.rank(), targets);
    fill_with(node.input(3), output);
    accumulator_.scatter(node.input(2).data, output.data, targets, count_, 1, node.input(2).shape.rank() == 0);
  }

 private:
  compute::Accumulator accumulator_;
  int64_t count_ = 0;
};

// An index outside the depth turns nothing on.
class OneHot final : public Kernel {
 public:
  explicit OneHot(const Node& node) : signed_axis_(node.options().integer("axis")) {}

  void infer(Node& node) override {
    node.expect_counts(4, 1);
    expect_indices(node.input(0), "the index tensor");
    expect_indices(node.input(1), 1, "the depth");
    expect_one_value(node.input(2), node.output(), "the on value");
    expect_one_value(node.input(3), node.output(), "the off value");
    accumulator_ = compute::Accumulator(node.output().type, compute::Combine::kReplace);
    if (!node.require_values({1})) return;
    Shape shape = node.input(0).shape;
    axis_ = shape.padded_to(shape.rank() + 1).axis(signed_axis_);
    shape.insert(axis_, indices_of(node.input(1))[0]);
    node.output().shape = shape;
  }

  void prepare(Node& node) override { node.request_scratch(byte_size(DType::kInt64, node.input(0).shape)); }

  void eval(Node& node) override {
    Tensor& output = node.output();
    const steps::Indices indices = indices_of(node.input(0));
    const int64_t depth = output.shape[axis_];
    const int64_t inner = output.shape.elements(axis_ + 1, output.shape.rank());
    auto* targets = reinterpret_cast<int64_t*>(node.scratch());
    for (int64_t first = 0; first < indices.size(); first += inner) {
      for (int64_t i = 0; i < inner; ++i) {
        const int64_t index = indices[first + i];
        targets[first + i] = index >= 0 && index < depth ? first * depth + index * inner + i : -1;
      }
    }
    fill_with(node.input(3), output);
    accumulator_.scatter(node.input(2).data, output.data, targets, indices.size(), 1, true);
  }

 private:
  int64_t signed_axis_;
  int axis_ = 0;
  compute::Accumulator accumulator_;
};

const bool kRegistered =
    register_kernel<ScatterNd, compute::Combine::kAdd, false>("SCATTER_ND", {.types = kAccumulatedTypes}) &&
    register_kernel<SparseToDense>("SPARSE_TO_DENSE", {.types = kAccumulatedTypes}) &&
    register_kernel<OneHot>("ONE_HOT", {.types = kAccumulatedTypes});

}  // namespace

std::unique_ptr<Kernel> make_tensor_scatter(compute::Combine combine) {
  return std::make_unique<ScatterNd>(combine, /*into_copy=*/true);
}

}  // namespace fastlite::kernels
