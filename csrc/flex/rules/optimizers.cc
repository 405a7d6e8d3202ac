// The operators that update resource variables: each is a read, some arithmetic and an assignment.

#include <array>

#include "flex/expansion.h"
#include "flex/passes.h"
#include "flex/rule.h"

namespace fastlite::flex {
namespace {

// A variable's shape is declared where the model tells it, so that the arithmetic is planned ahead and fused.
Value read(Expansion& node, size_t handle, DType type) {
  const std::optional<Variable> variable = find_variable(node.draft(), node.input(handle).tensor);
  const Value value = variable ? node.temporary(type, variable->sizes) : node.temporary(type);
  node.add("READ_VARIABLE", {node.input(handle)}, {value});
  return value;
}

// An optimizer's operands: its variables come first, and then its numbers.
class Update {
 public:
  Update(Expansion& node, size_t variables, size_t numbers) : node_(node), values_(node.inputs()) {
    node.expect_inputs(variables + numbers);
    for (size_t i = 0; i < variables; ++i) values_[i] = read(node, i, values_.back().type());
  }

  Value operator[](size_t position) const { return values_[position]; }
  bool flag(std::string_view name, bool fallback = false) const { return node_.attributes().boolean(name, fallback); }
  // The variables' new values, in their order.
  void assign(const Values& values) const {
    for (size_t i = 0; i < values.size(); ++i) node_.add("ASSIGN_VARIABLE", {node_.input(i), values[i]}, {});
  }

 private:
  Expansion& node_;
  Values values_;
};

Value root(Value x) { return apply("SQRT", x); }
Value moved_toward(Value average, Value sample, Value decay) { return average + (sample - average) * (1 - decay); }

template <int kSign>
void add_to_variable(Expansion& node) {
  const Update update(node, 1, 1);
  update.assign({kSign > 0 ? update[0] + update[1] : update[0] - update[1]});
}

void descend(Expansion& node) {
  const Update update(node, 1, 2);
  update.assign({update[0] - update[2] * update[1]});
}

void momentum(Expansion& node) {
  const Update update(node, 2, 3);
  const auto [rate, gradient, decay] = std::array{update[2], update[3], update[4]};
  const Value speed = update[1] * decay + gradient;
  update.assign({update[0] - (update.flag("use_nesterov") ? gradient + speed * decay : speed) * rate, speed});
}

void keras_momentum(Expansion& node) {
  const Update update(node, 2, 3);
  const Value step = update[3] * update[2];
  const Value speed = update[1] * update[4] - step;
  update.assign({update[0] + (update.flag("use_nesterov") ? speed * update[4] - step : speed), speed});
}

// AMSGrad has a fourth variable, the largest second moment so far.
template <bool kAmsgrad>
void adam(Expansion& node) {
  constexpr size_t kFirst = kAmsgrad ? 4 : 3;
  const Update update(node, kFirst, 7);
  const auto number = [&](size_t i) { return update[kFirst + i]; };
  const auto [beta1, beta2, epsilon, gradient] = std::array{number(3), number(4), number(5), number(6)};
  const Value rate = number(2) * root(1 - number(1)) / (1 - number(0));
  const Value first = moved_toward(update[1], gradient, beta1);
  const Value second = moved_toward(update[2], gradient * gradient, beta2);
  const Value spread = kAmsgrad ? node.op("MAXIMUM", {update[3], second}) : second;
  const Value direction = !kAmsgrad && update.flag("use_nesterov") ? gradient * (1 - beta1) + first * beta1 : first;
  Values values{update[0] - direction * rate / (root(spread) + epsilon), first, second};
  if (kAmsgrad) values.push_back(spread);
  update.assign(values);
}

void adamax(Expansion& node) {
  const Update update(node, 3, 6);
  const auto [rate, beta1, beta2, epsilon, gradient] =
      std::array{update[4], update[5], update[6], update[7], update[8]};
  const Value first = moved_toward(update[1], gradient, beta1);
  const Value largest = node.op("MAXIMUM", {update[2] * beta2, apply("ABS", gradient)});
  update.assign({update[0] - first / (largest + epsilon) * (rate / (1 - update[3])), first, largest});
}

// The centered form has the mean gradient as its second variable.
template <bool kCentered>
void rmsprop(Expansion& node) {
  constexpr size_t kFirst = kCentered ? 4 : 3;
  const Update update(node, kFirst, 5);
  const auto number = [&](size_t i) { return update[kFirst + i]; };
  const auto [rate, decay, inertia, epsilon, gradient] =
      std::array{number(0), number(1), number(2), number(3), number(4)};
  Values values{update[0]};
  if (kCentered) values.push_back(moved_toward(update[1], gradient, decay));
  values.push_back(moved_toward(update[kFirst - 2], gradient * gradient, decay));
  const Value variance = kCentered ? values[2] - values[1] * values[1] : values[1];
  values.push_back(update[kFirst - 1] * inertia + gradient * rate / root(variance + epsilon));
  values[0] = update[0] - values.back();
  update.assign(values);
}

template <bool kHasEpsilon>
void adagrad(Expansion& node) {
  const Update update(node, 2, kHasEpsilon ? 3 : 2);
  const Value gradient = update[kHasEpsilon ? 4 : 3];
  const Value squares = update.flag("update_slots", true) ? update[1] + gradient * gradient : update[1];
  update.assign(
      {update[0] - gradient * update[2] / (kHasEpsilon ? root(squares) + update[3] : root(squares)), squares});
}

void adadelta(Expansion& node) {
  const Update update(node, 3, 4);
  const auto [rate, decay, epsilon, gradient] = std::array{update[3], update[4], update[5], update[6]};
  const Value squares = moved_toward(update[1], gradient * gradient, decay);
  const Value step = root(update[2] + epsilon) / root(squares + epsilon) * gradient;
  update.assign({update[0] - step * rate, squares, moved_toward(update[2], step * step, decay)});
}

void gather_rows(Expansion& node) {
  const int64_t batch = node.attributes().integer("batch_dims", 0);
  Attributes::require(batch >= 0, "batch_dims");
  node.give({node.op("GATHER", {read(node, 0, node.output().type()), node.input(1)},
                     {{"axis", batch}, {"batch_dims", batch}})});
}

// The rule of an operator that applies one of the kernels for tensors to some rows of a variable.
auto scatter_rows(std::string_view kernel, bool negates = false) {
  return [=](Expansion& node) {
    const Value whole = read(node, 0, node.input(2).type());
    const Value rows = node.input(1);
    const Value updates =
        node.op("BROADCAST_TO", {negates ? -node.input(2) : node.input(2), join({shape_of(rows), row_sizes(whole)})});
    const Value points = node.op("EXPAND_DIMS", {rows, node.scalar(-1)});
    node.add("ASSIGN_VARIABLE", {node.input(0), node.kernel(whole.type(), kernel, {whole, points, updates})}, {});
  };
}

const bool kRegistered =
    add_rules("Variables and optimizers", {{"AssignAddVariableOp", add_to_variable<1>},
                                           {"AssignSubVariableOp", add_to_variable<-1>},
                                           {"ResourceApplyAdaMax", adamax},
                                           {"ResourceApplyAdadelta", adadelta},
                                           {"ResourceApplyAdagrad", adagrad<false>},
                                           {"ResourceApplyAdagradV2", adagrad<true>},
                                           {"ResourceApplyAdam", adam<false>},
                                           {"ResourceApplyAdamWithAmsgrad", adam<true>},
                                           {"ResourceApplyCenteredRMSProp", rmsprop<true>},
                                           {"ResourceApplyGradientDescent", descend},
                                           {"ResourceApplyKerasMomentum", keras_momentum},
                                           {"ResourceApplyMomentum", momentum},
                                           {"ResourceApplyRMSProp", rmsprop<false>},
                                           {"ResourceGather", gather_rows},
                                           {"ResourceScatterAdd", scatter_rows("FlexScatterAdd")},
                                           {"ResourceScatterSub", scatter_rows("FlexScatterAdd", /*negates=*/true)},
                                           {"ResourceScatterUpdate", scatter_rows("FlexScatterReplace")}});

}  // namespace
}  // namespace fastlite::flex
