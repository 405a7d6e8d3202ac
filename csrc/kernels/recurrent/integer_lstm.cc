#include "kernels/recurrent/integer_lstm.h"

#include "compute/elementwise/integer_gates.h"

namespace fastlite::kernels {
namespace {

constexpr size_t kHiddenIntermediate = 4;
constexpr std::array<size_t, kMostGates> kGateIntermediates{1, 2, 3, 0};

int cell_integer_bits(const ir::Tensor& cell) {
  const float exponent = std::log2(cell.scale());
  const int bits = 15 + static_cast<int>(std::round(exponent));
  FL_CHECK(std::abs(exponent - std::round(exponent)) < 1e-3F && bits >= 0 && bits <= compute::kMostTanhIntegerBits,
           "the cell state has the scale ", cell.scale(), "; expected a power of two from 2^-15 to 2^-9");
  return bits;
}

// T is the type of the input and of the hidden state.
template <typename T>
class IntegerLstm final : public Cell {
 public:
  explicit IntegerLstm(const CellSpec& spec)
      : Cell(spec),
        cell_bits_(cell_integer_bits(*spec.cell)),
        cell_limit_(stored_clip<int16_t>(spec.cell_clip, spec.cell->scale())) {
    for (int gate = 0; gate < gates_; ++gate) set_gate(spec, gate);
    const Quantization& hidden = intermediate(spec, kHiddenIntermediate);
    hidden_factor_ = to_multiplier(static_cast<float>(0x1p-30 / hidden.scale()));
    hidden_zero_point_ = saturate<T>(hidden.zero_point());
    if (spec.projection == nullptr) return;
    // The reference negates the zero point on both sides of this value, which shows where the value saturates.
    hidden_zero_point_ = -hidden_zero_point_;
    const Quantization projected{{hidden.scale()}, {hidden_zero_point_}};
    set_projection(spec, steps::made_up(spec.hidden->type, {}, projected));
    projection_factor_ = product_factor(*spec.projection, hidden.scale(), spec.hidden->scale());
    output_zero_point_ = spec.hidden->zero_point();
    output_limit_ = stored_clip<T>(spec.projection_clip, spec.output->scale());
  }

 private:
  struct GateFinish {
    Multiplier from_input;
    Multiplier from_hidden;
    Multiplier from_cell;
    const int16_t* peephole = nullptr;
    compute::IntegerNormalization normalization;
  };

  template <typename Value>
  const Value* hold(const ir::Tensor& weights) {
    return reinterpret_cast<const Value*>(held_.emplace_back(weights.constant->bytes()).get());
  }

  void set_gate(const CellSpec& spec, int gate) {
    const float scale = spec.normalizes() ? intermediate(spec, kGateIntermediates[gate]).scale() : 0x1p-12F;
    GateFinish& finish = finishes_[gate];
    finish.from_input = product_factor(*spec.input_weights[gate], spec.input->scale(), scale);
    finish.from_hidden = product_factor(*spec.recurrent_weights[gate], spec.hidden->scale(), scale);
    if (const ir::Tensor* peephole = spec.peepholes[gate]) {
      finish.peephole = hold<int16_t>(*peephole);
      finish.from_cell = product_factor(*peephole, std::ldexp(1.0F, cell_bits_ - 15), scale);
    }
    if (const ir::Tensor* gain = spec.gains[gate]) {
      finish.normalization = {hold<int16_t>(*gain), hold<int32_t>(*spec.biases[gate]), to_multiplier(gain->scale()),
                              static_cast<int32_t>(std::clamp(10000 * gain->scale(), 1.0F, 0x1p30F))};
    }
  }

  int16_t* finish_gate(const Entry& entry, Gate gate) const {
    const GateFinish& finish = finishes_[gate];
    int16_t* values = static_cast<int16_t*>(entry.spare) + gate * units_;
    compute::scale_sums(static_cast<int32_t*>(entry.input_sums) + gate * units_, finish.from_input, 0, units_, values);
    compute::add_scaled_sums(static_cast<int32_t*>(entry.recurrent_sums) + gate * units_, finish.from_hidden, units_,
                             values);
    if (finish.peephole != nullptr) {
      compute::add_scaled_products(finish.peephole, static_cast<int16_t*>(entry.cell), finish.from_cell, units_,
                                   values);
    }
    if (finish.normalization.gain != nullptr) compute::normalize_integer_gate(finish.normalization, units_, values);
    if (gate == kCandidate) {
      compute::fixed_point_tanh(values, compute::kGateIntegerBits, units_, values);
    } else {
      compute::fixed_point_logistic(values, units_, values);
    }
    return values;
  }

  void update(const Entry& entry) const override {
    auto* cell = static_cast<int16_t*>(entry.cell);
    const int16_t* input = gates_ == kMostGates ? finish_gate(entry, kInputGate) : nullptr;
    int16_t* candidate = finish_gate(entry, kCandidate);
    compute::update_integer_cell(finish_gate(entry, kForget), input, candidate, cell_bits_, cell_limit_, units_, cell);
    compute::fixed_point_tanh(cell, cell_bits_, units_, candidate);
    compute::scale_products(finish_gate(entry, kOutputGate), candidate, hidden_factor_, hidden_zero_point_, units_,
                            static_cast<T*>(entry.result));
  }

  void finish_projection(const void* sums, int64_t count, void* hidden) const override {
    compute::scale_sums(static_cast<const int32_t*>(sums), projection_factor_, output_zero_point_, count,
                        static_cast<T*>(hidden));
    apply_clip(output_limit_, count, static_cast<T*>(hidden));
  }

  int cell_bits_;
  int16_t cell_limit_;
  std::vector<Constant::Bytes> held_;
  std::array<GateFinish, kMostGates> finishes_{};
  Multiplier hidden_factor_;
  int32_t hidden_zero_point_ = 0;
  Multiplier projection_factor_;
  int32_t output_zero_point_ = 0;
  T output_limit_ = 0;
};

}  // namespace

std::unique_ptr<Cell> make_integer_lstm(const CellSpec& spec) {
  if (spec.input->type == DType::kInt16) return std::make_unique<IntegerLstm<int16_t>>(spec);
  return std::make_unique<IntegerLstm<int8_t>>(spec);
}

}  // namespace fastlite::kernels
