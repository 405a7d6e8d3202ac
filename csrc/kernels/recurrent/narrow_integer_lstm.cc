#include "base/fixed_functions.h"
#include "compute/elementwise/integer_gates.h"
#include "kernels/recurrent/integer_lstm.h"

namespace fastlite::kernels {
namespace {

int16_t truncated_to_short(float value) {
  return static_cast<int16_t>(std::fmin(std::fmax(value, -32768.0F), 32767.0F));
}

// Its normalization and activations are in floating point. It has no input gate and no peepholes, whatever weights the
// file holds for them, and its cell state has 15 fractional bits.
class NarrowIntegerLstm final : public Cell {
 public:
  explicit NarrowIntegerLstm(const CellSpec& spec)
      : Cell(spec),
        cell_limit_(spec.cell_clip < 1 ? stored_clip<int16_t>(spec.cell_clip, spec.cell->scale()) : int16_t{0}),
        projection_factor_(product_factor(*spec.projection, 0x1p-15F, spec.hidden->scale())),
        output_zero_point_(spec.hidden->zero_point()),
        output_limit_(stored_clip<int8_t>(spec.projection_clip, spec.output->scale())) {
    for (int gate = 0; gate < gates_; ++gate) {
      // Each gate has three intermediates, after the input gate's: the sum, and its two terms.
      const size_t sum = 3 * (gate + 1);
      const auto term = [&](const ir::Tensor& weights, const ir::Tensor& input, size_t position) {
        const Quantization& own = intermediate(spec, position);
        return Term{product_factor(weights, input.scale(), own.scale()), saturate<int8_t>(own.zero_point()),
                    to_multiplier(own.scale() / intermediate(spec, sum).scale())};
      };
      finishes_[gate] = {term(*spec.input_weights[gate], *spec.input, sum + 1),
                         term(*spec.recurrent_weights[gate], *spec.hidden, sum + 2),
                         spec.gains[gate]->constant->bytes(), spec.biases[gate]->constant->bytes(),
                         spec.gains[gate]->scale()};
    }
    const Quantization projected{{0x1p-15F}, {0}};
    set_projection(spec, steps::made_up(DType::kInt16, {}, projected));
  }

 private:
  struct Term {
    Multiplier to_byte;
    int64_t zero_point = 0;
    Multiplier to_sum;

    int64_t operator()(int32_t sum) const {
      const int64_t byte = saturate<int8_t>(apply_multiplier(sum, to_byte) + zero_point);
      return apply_multiplier(static_cast<int32_t>(byte - zero_point), to_sum);
    }
  };

  struct GateFinish {
    Term from_input;
    Term from_hidden;
    Constant::Bytes gain;    // int16
    Constant::Bytes offset;  // int32, in 1024ths of the gain's scale
    float gain_scale = 0;
  };

  int16_t* finish_gate(const Entry& entry, Gate gate) const {
    const GateFinish& finish = finishes_[gate];
    const int32_t* input_sums = static_cast<int32_t*>(entry.input_sums) + gate * units_;
    const int32_t* recurrent_sums = static_cast<int32_t*>(entry.recurrent_sums) + gate * units_;
    int16_t* values = static_cast<int16_t*>(entry.spare) + gate * units_;
    float sum = 0;
    float squares = 0;
    for (int i = 0; i < units_; ++i) {
      values[i] = saturate<int16_t>(finish.from_input(input_sums[i]) + finish.from_hidden(recurrent_sums[i]));
      sum += values[i];
      squares += static_cast<float>(values[i]) * values[i];
    }
    const float mean = sum / units_;
    const float variance = squares / units_ - mean * mean;
    const float inverse_deviation = 1 / std::sqrt(variance > 0 ? variance : 1e-8F);
    const auto* gain = reinterpret_cast<const int16_t*>(finish.gain.get());
    const auto* offset = reinterpret_cast<const int32_t*>(finish.offset.get());
    for (int i = 0; i < units_; ++i) {
      const float weighted =
          (values[i] - mean) * inverse_deviation * gain[i] * finish.gain_scale + offset[i] * (finish.gain_scale / 1024);
      const float x = truncated_to_short(std::round(weighted * 0x1p12F)) * 0x1p-12F;
      values[i] = truncated_to_short((gate == kCandidate ? std::tanh(x) : 1 / (1 + std::exp(-x))) * 0x1p15F);
    }
    return values;
  }

  void update(const Entry& entry) const override {
    auto* cell = static_cast<int16_t*>(entry.cell);
    compute::update_integer_cell(finish_gate(entry, kForget), nullptr, finish_gate(entry, kCandidate), 0, cell_limit_,
                                 units_, cell);
    const int16_t* output = finish_gate(entry, kOutputGate);
    for (int i = 0; i < units_; ++i) {
      const int16_t squashed = truncated_to_short(std::tanh(cell[i] * 0x1p-15F) * 0x1p15F);
      static_cast<int16_t*>(entry.result)[i] = static_cast<int16_t>(rounding_shift_right(output[i] * squashed, 15));
    }
  }

  void finish_projection(const void* sums, int64_t count, void* hidden) const override {
    auto* values = static_cast<int8_t*>(hidden);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t scaled = apply_wide_multiplier(static_cast<const int32_t*>(sums)[i], projection_factor_);
      values[i] = saturate<int8_t>(scaled + output_zero_point_);
    }
    apply_clip(output_limit_, count, values);
  }

  int16_t cell_limit_;
  Multiplier projection_factor_;
  int32_t output_zero_point_;
  int8_t output_limit_;
  std::array<GateFinish, kMostGates> finishes_{};
};

}  // namespace

std::unique_ptr<Cell> make_narrow_integer_lstm(const CellSpec& spec) {
  FL_CHECK(spec.input->type == DType::kInt8 && spec.normalizes() && spec.projection != nullptr,
           "an LSTM with 12 intermediate tensors needs an int8 input, layer normalization and a projection");
  FL_CHECK(spec.cell->scale() == 0x1p-15F, "the cell state has the scale ", spec.cell->scale(), "; expected 2^-15");
  CellSpec coupled = spec;
  coupled.gates = kInputGate;
  return std::make_unique<NarrowIntegerLstm>(coupled);
}

}  // namespace fastlite::kernels
