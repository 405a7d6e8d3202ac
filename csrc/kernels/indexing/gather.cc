#include <algorithm>

#include "kernels/support/checks.h"
#include "kernels/support/moving_kernel.h"
#include "steps/movement/movement.h"
#include "steps/movement/table_rows.h"

namespace fastlite::kernels {
namespace {

class Gather final : public MovingKernel {
 public:
  explicit Gather(const Node& node)
      : axis_(node.options().integer("axis")), batch_dims_(node.options().integer("batch_dims")) {}

  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_same_type(node.input(), node.output());
    expect_indices(node.input(1), "the index tensor");
    const Shape& values = node.input().shape;
    const Shape& indices = node.input(1).shape;
    const int axis = values.axis(axis_);
    const int64_t batch_dims = batch_dims_ < 0 ? batch_dims_ + indices.rank() : batch_dims_;
    FL_CHECK(batch_dims >= 0 && batch_dims <= std::min(axis, indices.rank()) &&
                 std::equal(values.begin(), values.begin() + batch_dims, indices.begin()),
             "batch_dims ", batch_dims_, " does not fit values of shape ", values, ", indices of shape ", indices,
             " and axis ", axis);
    gather_ = {axis, static_cast<int>(batch_dims)};
    Shape shape = values;
    shape.erase(axis);
    for (int i = indices.rank() - 1; i >= batch_dims; --i) shape.insert(axis, indices[i]);
    node.output().shape = shape;
  }

  std::optional<ir::Op> lower(const Node& node) const override {
    // A packed table stays packed where its rows are whole bytes.
    const Tensor& values = node.input();
    const int64_t row_bits = values.shape.elements(gather_.axis + 1, values.shape.rank()) * element_bits(values.type);
    return row_bits > 0 && row_bits % 8 == 0 ? form(node) : MovingKernel::lower(node);
  }

 private:
  ir::Op form(const Node& node) const override { return make_op(node, gather_, {0, 1}); }

  int64_t axis_;
  int64_t batch_dims_;
  ir::Gather gather_;
};

class GatherNd final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_same_type(node.input(), node.output());
    const Shape& values = node.input().shape;
    node.output().shape = shape_at_points(node.input(1), values);
    const Shape& indices = node.input(1).shape;
    sizes_ = {.picks = indices.elements(0, indices.rank() - 1),
              .run = values.elements(indices.from_end(0), values.rank()) *
                     static_cast<int64_t>(unpacked_size(node.input().type))};
  }

  void prepare(Node& node) override {
    node.request_scratch(byte_size(DType::kInt64, {sizes_.picks}));
    table_ =
        has_whole_bytes(node.input().type) ? steps::TableRows::make(node.input(), sizes_.run, sizes_.picks) : nullptr;
  }

  bool reads(const Node& /*node*/, int input) const override { return input != 0 || !table_; }

  void eval(Node& node) override {
    auto* positions = reinterpret_cast<int64_t*>(node.scratch());
    indices_of(node.input(1))
        .flatten_points(sizes_.picks, node.input().shape, node.input(1).shape.from_end(0), positions);
    if (table_) return table_->gather(positions, sizes_.picks, node.output().data);
    steps::gather(input_.read(node.input()), positions, output_.room(node.output()), sizes_, node.pool());
    output_.store(node.output());
  }

 private:
  steps::GatherSizes sizes_;
  std::unique_ptr<steps::TableRows> table_;
  Elements input_;
  Elements output_;
};

const bool kRegistered = register_kernel<Gather>("GATHER", {.types = kAnyType}) &&
                         register_kernel<GatherNd>("GATHER_ND", {.types = kAnyType});

}  // namespace
}  // namespace fastlite::kernels
