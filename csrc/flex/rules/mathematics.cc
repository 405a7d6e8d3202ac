// Functions of elements, and operators on shapes and indices, that have no builtin twin.

#include <limits>

#include "flex/expansion.h"
#include "flex/rule.h"
#include "flex/rules/formulas.h"

namespace fastlite::flex {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value selu(Value x) {
  return x.owner->op("LEAKY_RELU", {apply("ELU", x)}, {{"alpha", static_cast<float>(kSeluAlpha)}}) * kSeluScale;
}

Value reciprocal(Value x) { return 1 / x; }
Value zero_where_zero(Value x, Value otherwise) { return select(compare("EQUAL", x, 0), like(x, 0), otherwise); }
Value either(Value a, Value b) { return a.owner->op("LOGICAL_OR", {a, b}); }

// The rule of an operator whose kernel has another name.
auto on_kernel(std::string_view kernel) {
  return [kernel](Expansion& node) { node.add_kernel(kernel, node.inputs(), node.outputs()); };
}

void subtract_at_points(Expansion& node) {
  node.add_kernel("FlexScatterAdd", {node.input(0), node.input(1), -node.input(2)}, node.outputs());
}

void update_slice(Expansion& node) {
  const Value whole = node.input(0);
  const Value sizes = shape_of(whole);
  const Value places = strided_slice(node, numbered(sizes));
  const Values operands{reshape(whole, node.vector({-1})), node.op("EXPAND_DIMS", {places, node.scalar(-1)}),
                        node.op("BROADCAST_TO", {node.input(4), shape_of(places)})};
  node.give({reshape(node.kernel(whole.type(), "FlexScatterReplace", operands), sizes)});
}

void clip(Expansion& node) {
  node.give({node.op("MAXIMUM", {node.op("MINIMUM", {node.input(0), node.input(2)}), node.input(1)})});
}

// A negative count of diagonals keeps all of them.
void band(Expansion& node) {
  const Value x = node.input(0);
  const auto indices = [&](int from_end) {
    return range(node.scalar(0), node.op("GATHER", {shape_of(x), rank_of(x) - from_end}));
  };
  const Value below = node.op("EXPAND_DIMS", {indices(2), node.scalar(1)}) - indices(1);
  const auto within = [&](Value distance, Value count) {
    return either(compare("LESS", count, 0),
                  node.op(DType::kBool, "LESS_EQUAL", {cast(distance, count.type()), count}));
  };
  node.give(
      {select(node.op("LOGICAL_AND", {within(below, node.input(1)), within(-below, node.input(2))}), x, like(x, 0))});
}

Value inverse_permutation(Value x) {
  Expansion& node = *x.owner;
  const Value places = cast(range(node.scalar(0), size_of(x, 0)), x.type());
  return node.op("SCATTER_ND", {node.op("EXPAND_DIMS", {x, node.scalar(1)}), places, shape_of(x)});
}

void shapes(Expansion& node) {
  for (size_t i = 0; i < node.inputs().size(); ++i) node.add("SHAPE", {node.input(i)}, {node.output(i)});
}

void size(Expansion& node) { node.give({product_of(node.op(node.output().type(), "SHAPE", {node.input(0)}))}); }

void check_numerics(Expansion& node) {
  node.attributes().string("message", "");
  widened_kernel(node);
}

void prevent_gradient(Expansion& node) {
  node.attributes().ignore("message");
  node.give({node.input(0)});
}

const bool kRegistered =
    add_rules("Functions",
              {{"ClipByValue", clip},
               {"DivNoNan", of_two([](Value x, Value y) { return zero_where_zero(y, x / y); })},
               {"Inv", of_one(reciprocal)},
               {"IsFinite", of_one([](Value x) { return compare("LESS", apply("ABS", x), kInfinity); })},
               {"IsInf", of_one([](Value x) { return compare("EQUAL", apply("ABS", x), kInfinity); })},
               {"IsNan", of_one([](Value x) { return x.owner->op(DType::kBool, "NOT_EQUAL", {x, x}); })},
               {"L2Loss", of_one([](Value x) { return sum(x * x, range(x.owner->scalar(0), rank_of(x))) * 0.5; })},
               {"MulNoNan", of_two([](Value x, Value y) { return zero_where_zero(y, x * y); })},
               {"Reciprocal", of_one(reciprocal)},
               {"Selu", of_one(selu)},
               {"Softsign", of_one([](Value x) { return x / (apply("ABS", x) + 1); })},
               {"Xdivy", of_two([](Value x, Value y) { return zero_where_zero(x, x / y); })},
               {"Xlogy", of_two([](Value x, Value y) { return zero_where_zero(x, x * apply("LOG", y)); })}}) &&
    add_rules("Shapes and indices",
              {{"DynamicStitch", own_kernel},
               {"InvertPermutation", of_one(inverse_permutation)},
               {"MatrixBandPart", band},
               {"OnesLike", of_one([](Value x) { return x.owner->op(x.type(), "FILL", {shape_of(x), like(x, 1)}); })},
               {"ParallelDynamicStitch", on_kernel("FlexDynamicStitch")},
               {"Roll", own_kernel},
               {"ShapeN", shapes},
               {"Size", size},
               {"TensorScatterAdd", on_kernel("FlexScatterAdd")},
               {"TensorScatterMax", on_kernel("FlexScatterMax")},
               {"TensorScatterMin", on_kernel("FlexScatterMin")},
               {"TensorScatterSub", subtract_at_points},
               {"TensorScatterUpdate", on_kernel("FlexScatterReplace")},
               {"TensorStridedSliceUpdate", update_slice}}) &&
    add_rules("Checks", {{"Assert", own_kernel_with({"summarize"})},
                         {"CheckNumerics", check_numerics},
                         {"EnsureShape", own_kernel_with({"shape"})},
                         {"NoOp", [](Expansion& node) { node.expect_inputs(0); }},
                         {"PreventGradient", prevent_gradient}});

}  // namespace
}  // namespace fastlite::flex
