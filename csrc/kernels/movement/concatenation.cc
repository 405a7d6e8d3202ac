#include "kernels/support/checks.h"
#include "kernels/support/listed_types.h"
#include "kernels/support/moving_kernel.h"
#include "steps/elementwise/maps.h"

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
      clamp_ = fused_clamp(node);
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
      FL_CHECK(part.rank() == first.rank(), "input ", i, " has shape ", part, ", whose rank differs from input 0's ",
               first);
      for (int other = 0; other < first.rank(); ++other) {
        FL_CHECK(part[other] == first[other] || (other == axis && !concat_.stacks), "input ", i, " has shape ", part,
                 ", which differs from input 0's ", first, " along axis ", other);
      }
      total += concat_.stacks ? 1 : part[axis];
    }
    shape = first;
    if (concat_.stacks) shape.insert(axis, 1);
    shape.set(axis, total);
    node.output().shape = shape;
    if (!clamps()) return;
    expect_type(node.output(), {DType::kFloat32, DType::kFloat16, DType::kInt8, DType::kUInt8, DType::kInt16},
                "with a fused activation, the output");
    expect_all_or_none_quantized({&node.output()});
  }

  std::optional<ir::Op> lower(const Node& node) const override {
    return clamps() ? std::nullopt : MovingKernel::lower(node);
  }

  void prepare(Node& node) override {
    if (!clamps()) return MovingKernel::prepare(node);
    const ir::Op op = form(node);
    adopt(node, op, steps::compile(op, {.threads = node.pool().threads()}));
    const ir::Op activation{ir::Unary{UnaryKind::kClamp, clamp_}, op.outputs, op.outputs};
    activation_ = steps::unary_map(activation, steps::Rounding::kReference).map;
  }

  void eval(Node& node) override {
    MovingKernel::eval(node);
    if (clamps()) activation_.apply(node.output().data, node.output().data, node.output().elements());
  }

 private:
  ir::Op form(const Node& node) const override { return make_op_on_all_inputs(node, concat_); }
  bool clamps() const { return clamp_ != FloatRange{}; }

  int64_t axis_;
  bool stacks_;
  ir::Concat concat_;
  FloatRange clamp_;
  compute::Map activation_;
};

const bool kRegistered = register_kernel<Concatenation, false>("CONCATENATION", {.types = kAnyType}) &&
                         register_kernel<Concatenation, true>("PACK", {.types = kAnyType});

}  // namespace
}  // namespace fastlite::kernels
