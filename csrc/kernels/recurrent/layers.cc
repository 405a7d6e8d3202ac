#include <algorithm>
#include <map>
#include <vector>

#include "base/fixed_point.h"
#include "core/context.h"
#include "kernels/recurrent/basic_lstm.h"
#include "kernels/recurrent/operands.h"
#include "kernels/support/checks.h"
#include "kernels/support/weighted_kernel.h"

// LSTM and RNN, for one step, a sequence, or a sequence in both directions.
namespace fastlite::kernels {
namespace {

enum class Family { kRnn, kLstm };
enum class Extent { kStep, kSequence, kBidirectional };

constexpr size_t kIntegerIntermediates = 5;
constexpr size_t kNarrowIntegerIntermediates = 12;

class RecurrentLayer final : public WeightedKernel {
 public:
  RecurrentLayer(const Node& node, Family family, Extent extent)
      : lstm_(family == Family::kLstm),
        rank_(extent == Extent::kStep ? 2 : 3),
        time_major_(extent == Extent::kStep || node.options().boolean("time_major")),
        merges_(extent == Extent::kBidirectional && node.options().boolean("merge_outputs")) {
    if (extent == Extent::kBidirectional) {
      add_both_directions(node);
    } else if (lstm_) {
      node.expect_counts(20, 24, 1);
      directions_.push_back({lstm_operands(1, 18)});
      directions_[0].operands.gains = lstm_gates(20);
    } else {
      node.expect_counts(5, 1);
      directions_.push_back({rnn_operands(1)});
    }
  }

  void infer(Node& node) override {
    for (Direction& direction : directions_) {
      direction.sizes = measure_cell(node, direction.operands, rank_, time_major_);
      const Tensor& input = node.input(direction.operands.input);
      Tensor& output = output_of(node, direction);
      expect_same_type(input, output);
      if (output.type != DType::kFloat32) expect_quantized(output, "the output");
      const CellSpec& first = directions_[0].sizes;
      FL_CHECK(first.steps == direction.sizes.steps && first.batch == direction.sizes.batch,
               "its two directions have inputs of shapes ", node.input(0).shape, " and ", input.shape);
      output.shape = input.shape;
      output.shape.set(rank_ - 1, int64_t{first_column(direction)} + direction.sizes.outputs);
    }
  }

 private:
  struct Direction {
    Operands operands;
    CellSpec sizes{};
    std::unique_ptr<Cell> cell{};
  };

  void add_both_directions(const Node& node) {
    node.expect_counts(lstm_ ? 48 : 12, merges_ ? 1 : 2);
    const int auxiliary = lstm_ ? 39 : 9;
    for (const int side : {0, 1}) {
      Operands operands = lstm_ ? lstm_operands(1 + 17 * side, 35 + 2 * side) : rnn_operands(1 + 4 * side);
      const GateOperands weights = lstm_ ? lstm_gates(40 + 4 * side) : GateOperands{10 + side};
      if (node.optional_input(weights[0]) != nullptr) {
        operands.auxiliary = auxiliary;
        operands.auxiliary_weights = weights;
      } else if (side == 1 && node.optional_input(auxiliary) != nullptr) {
        // Without weights of its own, the auxiliary input is the backward direction's only input.
        operands.input = auxiliary;
      }
      directions_.push_back({operands});
    }
  }

  bool is_backward(const Direction& direction) const { return &direction != directions_.data(); }
  Tensor& output_of(const Node& node, const Direction& direction) const {
    return node.output(is_backward(direction) && !merges_ ? 1 : 0);
  }
  int first_column(const Direction& direction) const {
    return is_backward(direction) && merges_ ? directions_[0].sizes.outputs : 0;
  }

  // The sums are 32 bits wide, so the 64-bit biases of a 16-bit LSTM are narrowed.
  const ir::Tensor* bias(const Node& node, int position) {
    const ir::Tensor* stored = weights(node, position);
    if (stored == nullptr || stored->type != DType::kInt64) return stored;
    ir::Tensor& narrow = narrowed_[position] = steps::made_up(DType::kInt32, stored->shape);
    narrow.constant =
        rearranged({&stored, 1}, {}, bytes_of(narrow), [count = stored->elements()](auto sources, std::byte* to) {
          const auto* wide = reinterpret_cast<const int64_t*>(sources[0]);
          std::transform(wide, wide + count, steps::area<int32_t>(to, 0), saturate<int32_t, int64_t>);
        });
    return &narrow;
  }

  CellSpec describe(const Node& node, const Direction& direction) {
    const Operands& operands = direction.operands;
    CellSpec spec = direction.sizes;
    spec.backward = is_backward(direction);
    spec.input = &node.input(operands.input);
    spec.hidden = &node.input(operands.hidden);
    spec.output = &output_of(node, direction);
    if (operands.auxiliary != kNoOperand) spec.auxiliary = &node.input(operands.auxiliary);
    for (int gate = 0; gate < spec.gates; ++gate) {
      spec.input_weights[gate] = weights(node, operands.input_weights[gate]);
      spec.auxiliary_weights[gate] = weights(node, operands.auxiliary_weights[gate]);
      spec.recurrent_weights[gate] = weights(node, operands.recurrent_weights[gate]);
      spec.peepholes[gate] = weights(node, operands.peepholes[gate]);
      spec.gains[gate] = weights(node, operands.gains[gate]);
      spec.biases[gate] = bias(node, operands.biases[gate]);
    }
    spec.activation = gate_activation(node);
    spec.asymmetric_inputs = node.options().boolean("asymmetric_quantize_inputs");
    spec.threads = node.pool().threads();
    if (!lstm_) return spec;
    spec.cell = &node.input(operands.cell);
    spec.projection = weights(node, operands.projection);
    if (spec.projection != nullptr) spec.projection_bias = bias(node, operands.projection_bias);
    spec.cell_clip = node.options().real("cell_clip");
    spec.projection_clip = node.options().real("proj_clip");
    FL_CHECK(spec.cell_clip >= 0 && spec.projection_clip >= 0, "cell_clip is ", spec.cell_clip, " and proj_clip is ",
             spec.projection_clip, "; neither may be negative");
    for (const int index : node.source().intermediates) {
      spec.intermediates.push_back(&node.context().model->subgraphs[node.subgraph_index()].tensors[index].quantization);
    }
    return spec;
  }

  static std::unique_ptr<Cell> make_cell(const CellSpec& spec) {
    if (spec.input->type == DType::kFloat32) return make_float_cell(spec);
    if (spec.intermediates.size() == kNarrowIntegerIntermediates) return make_narrow_integer_lstm(spec);
    FL_CHECK(spec.intermediates.size() == kIntegerIntermediates, "it has ", spec.intermediates.size(),
             " intermediate tensors; an integer LSTM needs 5 or 12");
    return make_integer_lstm(spec);
  }

  size_t pack(const Node& node) override {
    size_t scratch_bytes = 0;
    if (node.output().elements() == 0) return scratch_bytes;
    for (Direction& direction : directions_) {
      direction.cell = make_cell(describe(node, direction));
      scratch_bytes = std::max(scratch_bytes, direction.cell->scratch_bytes());
    }
    return scratch_bytes;
  }

  void run(Node& node) override {
    if (node.output().elements() == 0) return;
    const auto data = [&](int position) { return position != kNoOperand ? node.input(position).data : nullptr; };
    for (const Direction& direction : directions_) {
      const Operands& operands = direction.operands;
      const Tensor& output = output_of(node, direction);
      const size_t size = element_size(output.type);
      direction.cell->run({data(operands.input), data(operands.auxiliary), data(operands.hidden), data(operands.cell),
                           output.data + first_column(direction) * size, output.shape.from_end(0) * size,
                           node.scratch(), node.pool()});
    }
  }

  bool lstm_;
  int rank_;
  bool time_major_;
  bool merges_;
  std::vector<Direction> directions_;
  std::map<int, ir::Tensor> narrowed_;
};

std::unique_ptr<Kernel> make_lstm(const Node& node) {
  if (node.options().enumerator("kernel_type") == "BASIC") return make_basic_lstm();
  return std::make_unique<RecurrentLayer>(node, Family::kLstm, Extent::kStep);
}

constexpr KernelTraits kFloatTraits{.types = "float32 hybrid", .stateful = true};
const bool kRegistered =
    add_kernel("LSTM", make_lstm, {.types = "float32 hybrid int8 uint8 int16", .stateful = true}) &&
    register_kernel<RecurrentLayer, Family::kLstm, Extent::kSequence>(
        "UNIDIRECTIONAL_SEQUENCE_LSTM", {.types = "float32 hybrid int8 int16", .stateful = true}) &&
    register_kernel<RecurrentLayer, Family::kLstm, Extent::kBidirectional>("BIDIRECTIONAL_SEQUENCE_LSTM",
                                                                           kFloatTraits) &&
    register_kernel<RecurrentLayer, Family::kRnn, Extent::kStep>("RNN", kFloatTraits) &&
    register_kernel<RecurrentLayer, Family::kRnn, Extent::kSequence>("UNIDIRECTIONAL_SEQUENCE_RNN", kFloatTraits) &&
    register_kernel<RecurrentLayer, Family::kRnn, Extent::kBidirectional>("BIDIRECTIONAL_SEQUENCE_RNN", kFloatTraits);

}  // namespace
}  // namespace fastlite::kernels
