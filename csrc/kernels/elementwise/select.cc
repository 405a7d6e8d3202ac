#include "kernels/support/checks.h"
#include "kernels/support/listed_types.h"
#include "kernels/support/lowered_kernel.h"
#include "steps/inner_step.h"

namespace fastlite::kernels {
namespace {

constexpr std::string_view kTypes =
    "float32 float16 bfloat16 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool complex64";

class Select final : public LoweredKernel {
 public:
  // SELECT's condition may be a vector that picks along the first axis. SELECT_V2 broadcasts as NumPy does.
  explicit Select(bool picks_rows) : picks_rows_(picks_rows) {}

  void infer(Node& node) override {
    node.expect_counts(3, 1);
    const Tensor& condition = node.input(0);
    expect_type(condition, {DType::kBool}, "the condition");
    expect_listed_type(node.input(1), kTypes, "the second input");
    expect_same_type(node.input(1), node.input(2));
    expect_same_type(node.input(1), node.output());
    const Shape values = broadcast(node.input(1).shape, node.input(2).shape);
    condition_ = condition.shape;
    if (picks_rows_ && condition_.rank() == 1 && condition_[0] != 1 && values.rank() > 1) {
      FL_CHECK(condition_[0] == values[0], "a condition of shape ", condition_, " cannot pick the rows of ", values);
      while (condition_.rank() < values.rank()) condition_.push_back(1);
    }
    node.output().shape = broadcast(condition_, values);
  }

  std::optional<ir::Op> lower(const Node& node) const override {
    if (condition_ != node.input(0).shape) return std::nullopt;
    return make_op(node, ir::Select{}, {0, 1, 2});
  }

  void prepare(Node& node) override {
    const ir::Tensor condition = steps::made_up(DType::kBool, condition_);
    const ir::Op op = make_op(node, ir::Select{}, {0, 1, 2});
    const ir::Op by_rows{op.attributes, {&condition, op.inputs[1], op.inputs[2]}, op.outputs};
    adopt(node, op, steps::compile(by_rows, {.threads = node.pool().threads()}));
  }

 private:
  bool picks_rows_;
  Shape condition_;
};

const bool kRegistered = register_kernel<Select, true>("SELECT", {.types = kTypes}) &&
                         register_kernel<Select, false>("SELECT_V2", {.types = kTypes});

}  // namespace
}  // namespace fastlite::kernels
