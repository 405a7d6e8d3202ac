#pragma once

#include <array>

#include "core/kernel.h"
#include "kernels/recurrent/cell.h"

namespace fastlite::kernels {

inline constexpr int kNoOperand = -1;
using GateOperands = std::array<int, kMostGates>;
inline constexpr GateOperands kNoGateOperands{kNoOperand, kNoOperand, kNoOperand, kNoOperand};

// Where one direction of a recurrent layer finds its tensors among the node's inputs.
struct Operands {
  int input = 0;
  int auxiliary = kNoOperand;
  int hidden = kNoOperand;
  int cell = kNoOperand;  // a plain RNN has none
  GateOperands input_weights = kNoGateOperands;
  GateOperands auxiliary_weights = kNoGateOperands;
  GateOperands recurrent_weights = kNoGateOperands;
  GateOperands peepholes = kNoGateOperands;
  GateOperands biases = kNoGateOperands;
  GateOperands gains = kNoGateOperands;
  int projection = kNoOperand;
  int projection_bias = kNoOperand;
};

// The four gates' tensors from `first` on, in the file's order: input, forget, candidate, output.
constexpr GateOperands lstm_gates(int first) { return {first + 1, first + 2, first + 3, first}; }
// The 17 weights and biases of an LSTM from `first` on, and its two states.
Operands lstm_operands(int first, int states);
// The two weights, the bias and the state of an RNN, from `first` on.
Operands rnn_operands(int first);

// Checks the operands, and gives the sizes of the cell that they make. `rank` is the input's.
CellSpec measure_cell(const Node& node, const Operands& operands, int rank, bool time_major);

}  // namespace fastlite::kernels
