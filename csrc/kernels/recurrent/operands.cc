#include "kernels/recurrent/operands.h"

#include "kernels/support/checks.h"

namespace fastlite::kernels {
namespace {

class Checker {
 public:
  Checker(const Node& node, const Operands& operands, const CellSpec& sizes)
      : node_(node),
        operands_(operands),
        sizes_(sizes),
        type_(node.input(operands.input).type),
        weight_type_(node.input(operands.input_weights[0]).type) {}

  void check_types() const {
    const bool lstm = operands_.cell != kNoOperand;
    const Tensor& input = node_.input(operands_.input);
    if (real() || !lstm) {
      expect_type(input, {DType::kFloat32}, "the input");
      expect_type(node_.input(operands_.input_weights[0]), {DType::kFloat32, DType::kInt8, DType::kUInt8},
                  "the weight tensor");
    } else {
      expect_type(input, {DType::kFloat32, DType::kInt8, DType::kInt16}, "the input");
      expect_type(node_.input(operands_.input_weights[0]), {DType::kInt8}, "the weight tensor");
      expect_quantized(input, "the input");
      expect_quantized(node_.input(operands_.hidden), "the hidden state");
      expect_quantized(node_.input(operands_.cell), "the cell state");
    }
    expect_state(node_.input(operands_.hidden), type_, sizes_.batch, sizes_.outputs, "the hidden state");
    if (lstm) {
      expect_state(node_.input(operands_.cell), real() ? type_ : DType::kInt16, sizes_.batch, sizes_.units,
                   "the cell state");
    }
  }

  void check_gate(int gate) const {
    const int units = sizes_.units;
    expect_matrix(operands_.input_weights[gate], units, node_.input(operands_.input).shape.from_end(0));
    if (operands_.auxiliary != kNoOperand) {
      expect_matrix(operands_.auxiliary_weights[gate], units, node_.input(operands_.auxiliary).shape.from_end(0));
    }
    if (const int recurrent = operands_.recurrent_weights[gate];
        real() && units == sizes_.outputs && node_.input(recurrent).shape.rank() == 1) {
      expect(recurrent, {units}, {DType::kFloat32});
    } else {
      expect_matrix(recurrent, units, sizes_.outputs);
    }
    expect_bias(operands_.biases[gate], units);
    if (present(operands_.peepholes[gate])) {
      expect(operands_.peepholes[gate], {units}, {real() ? weight_type_ : DType::kInt16});
    }
    if (present(operands_.gains[gate]) || present(operands_.gains[kForget])) {
      expect(operands_.gains[gate], {units}, {real() ? DType::kFloat32 : DType::kInt16});
      FL_CHECK(present(operands_.gains[kForget]), "only some of its gates have layer normalization");
    }
  }

  void check_projection() const {
    if (!present(operands_.projection)) {
      FL_CHECK(sizes_.outputs == sizes_.units, "it has ", sizes_.units, " units and ", sizes_.outputs,
               " outputs, but no projection");
      return;
    }
    expect_matrix(operands_.projection, sizes_.outputs, sizes_.units);
    if (present(operands_.projection_bias)) expect_bias(operands_.projection_bias, sizes_.outputs);
  }

 private:
  bool real() const { return type_ == DType::kFloat32; }
  bool present(int position) const { return position != kNoOperand && node_.optional_input(position) != nullptr; }

  void expect(int position, const Shape& shape, std::initializer_list<DType> types) const {
    const std::string role = text("input ", position);
    expect_type(node_.input(position), types, role);
    expect_shape(node_.input(position), shape, role);
  }

  void expect_matrix(int position, int rows, int columns) const {
    expect(position, {rows, columns}, {weight_type_});
    const size_t scales = node_.input(position).quantization->scales.size();
    FL_CHECK(weight_type_ == DType::kFloat32 || scales == 1 || (real() && scales == static_cast<size_t>(rows)),
             "input ", position, " has ", scales, " quantization scales; expected one");
  }

  void expect_bias(int position, int count) const {
    if (type_ == DType::kInt16) return expect(position, {count}, {DType::kInt32, DType::kInt64});
    expect(position, {count}, {real() ? DType::kFloat32 : DType::kInt32});
  }

  const Node& node_;
  const Operands& operands_;
  const CellSpec& sizes_;
  DType type_;
  DType weight_type_;
};

}  // namespace

Operands lstm_operands(int first, int states) {
  return {.hidden = states,
          .cell = states + 1,
          .input_weights = lstm_gates(first),
          .recurrent_weights = lstm_gates(first + 4),
          .peepholes = {first + 9, kNoOperand, first + 10, first + 8},
          .biases = lstm_gates(first + 11),
          .projection = first + 15,
          .projection_bias = first + 16};
}

Operands rnn_operands(int first) {
  Operands operands{.hidden = first + 3};
  operands.input_weights[0] = first;
  operands.recurrent_weights[0] = first + 1;
  operands.biases[0] = first + 2;
  return operands;
}

CellSpec measure_cell(const Node& node, const Operands& operands, int rank, bool time_major) {
  const Tensor& input = node.input(operands.input);
  expect_rank(input, rank, "the input");
  if (operands.auxiliary != kNoOperand) {
    const Tensor& auxiliary = node.input(operands.auxiliary);
    expect_type(auxiliary, {DType::kFloat32}, "the auxiliary input");
    expect_same_type(auxiliary, input);
    expect_shape(auxiliary, {input.shape[0], input.shape[1], auxiliary.shape.from_end(0)}, "the auxiliary input");
  }
  const Tensor& weights = node.input(operands.input_weights[0]);
  expect_rank(weights, 2, "the weight tensor");

  CellSpec sizes;
  sizes.time_major = time_major;
  sizes.steps = rank == 2 ? 1 : input.shape[time_major ? 0 : 1];
  sizes.batch = input.shape[rank == 3 && time_major ? 1 : 0];
  sizes.units = weights.shape[0];
  sizes.outputs = node.input(operands.recurrent_weights[0]).shape.from_end(0);
  FL_CHECK(weights.elements() > 0 && sizes.outputs > 0, "its weights have shape ", weights.shape, ", and it has ",
           sizes.outputs, " outputs");
  sizes.gates = operands.cell == kNoOperand                                          ? 1
                : node.optional_input(operands.input_weights[kInputGate]) != nullptr ? kMostGates
                                                                                     : kInputGate;
  const Checker checker(node, operands, sizes);
  checker.check_types();
  for (int gate = 0; gate < sizes.gates; ++gate) checker.check_gate(gate);
  checker.check_projection();
  return sizes;
}

}  // namespace fastlite::kernels
