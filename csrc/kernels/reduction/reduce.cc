#include "kernels/support/checks.h"
#include "kernels/support/elements.h"
#include "kernels/support/listed_types.h"
#include "kernels/support/lowered_kernel.h"

namespace fastlite::kernels {
namespace {

using enum ReduceKind;

struct ReduceOperator {
  std::string_view name;
  ReduceKind kind;
  std::string_view types;
};

constexpr std::string_view kNumbersOrBools = "float32 float16 int8 uint8 int16 int32 int64 bool";
constexpr std::string_view kOrdered = "float32 int8 uint8 int16 int32 bool";

constexpr ReduceOperator kOperators[] = {
    {"MEAN", kMean, "float32 float16 int8 uint8 int16 int32 int64"},
    {"SUM", kSum, kNumbersOrBools},
    {"REDUCE_PROD", kProduct, kNumbersOrBools},
    {"REDUCE_MAX", kMax, kNumbersOrBools},
    {"REDUCE_MIN", kMin, kNumbersOrBools},
    {"REDUCE_ANY", kAny, "bool"},
    {"REDUCE_ALL", kAll, "bool"},
    {"ARG_MAX", kArgMax, kOrdered},
    {"ARG_MIN", kArgMin, kOrdered},
};

class Reduce final : public LoweredKernel {
 public:
  explicit Reduce(const ReduceOperator& row) : row_(row) {}

  void infer(Node& node) override {
    node.expect_counts(2, 1);
    check_types(node);
    if (!node.require_values({1})) return;
    const Shape& input = node.input().shape;
    const steps::Indices axes = indices_of(node.input(1));
    axes_ = 0;
    for (int64_t i = 0; i < axes.size() && (input.rank() > 0 || finds_index()); ++i) axes_ |= 1U << input.axis(axes[i]);

    const bool keeps = !finds_index() && node.options().boolean("keep_dims");
    Shape output;
    for (int axis = 0; axis < input.rank(); ++axis) {
      const bool reduced = (axes_ >> axis & 1) != 0;
      if (!reduced || keeps) output.push_back(reduced ? 1 : input[axis]);
    }
    FL_CHECK(!finds_index() || input.elements() > 0 || output.elements() == 0, "axis ", axes[0], " of shape ", input,
             " is empty, so it has no extreme");
    node.output().shape = output;
  }

  std::optional<ir::Op> lower(const Node& node) const override { return make_op(node, ir::Reduce{row_.kind, axes_}); }

 private:
  bool finds_index() const { return row_.kind == kArgMax || row_.kind == kArgMin; }

  void check_types(const Node& node) const {
    const Tensor& input = node.input();
    const Tensor& output = node.output();
    expect_listed_type(input, row_.types, "the input");
    if (finds_index()) {
      expect_indices(node.input(1), 1, "the axis");
      expect_stated_type(node, "output_type", output);
      return expect_type(output, {DType::kInt32, DType::kInt64}, "the output");
    }
    expect_indices(node.input(1), "the axes");
    expect_same_type(input, output);
    const bool copies = (row_.kind == kMax || row_.kind == kMin) && input.scale() == output.scale() &&
                        input.zero_point() == output.zero_point();
    if (!copies) expect_all_or_none_quantized({&input, &output});
  }

  const ReduceOperator& row_;
  uint32_t axes_ = 0;
};

const bool kRegistered = register_table<Reduce, kOperators>();

}  // namespace
}  // namespace fastlite::kernels
