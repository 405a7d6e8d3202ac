#include <cstring>
#include <limits>

#include "kernels/recurrent/cell.h"

namespace fastlite::kernels {
namespace {

float limit_of(float clip) { return clip > 0 ? clip : std::numeric_limits<float>::infinity(); }

class FloatCell final : public Cell {
 public:
  explicit FloatCell(const CellSpec& spec)
      : Cell(spec), activation_(spec.activation), cell_limit_(limit_of(spec.cell_clip)) {
    const auto hold = [&](const ir::Tensor* weights) { return held_.emplace_back(real_weights(weights)).as<float>(); };
    for (int gate = 0; gate < gates_; ++gate) {
      const bool own_activation = gates_ == 1 || gate == kCandidate;
      finishes_[gate] = {
          hold(spec.peepholes[gate]), hold(spec.gains[gate]), spec.normalizes() ? hold(spec.biases[gate]) : nullptr,
          own_activation ? activation_ : compute::GateActivation{compute::GateActivation::Kind::kLogistic}};
      if (spec.recurrent_weights[gate]->shape.rank() == 1) diagonals_[gate] = hold(spec.recurrent_weights[gate]);
    }
    if (spec.projection != nullptr) {
      set_projection(spec, *spec.hidden, {-limit_of(spec.projection_clip), limit_of(spec.projection_clip)});
    }
  }

 private:
  void update(const Entry& entry) const override {
    auto* cell = static_cast<float*>(entry.cell);
    auto* result = static_cast<float*>(entry.result);
    const auto finish = [&](Gate gate) {
      float* values = static_cast<float*>(entry.recurrent_sums) + gate * units_;
      if (diagonals_[gate] != nullptr) {
        compute::add_products(diagonals_[gate], static_cast<const float*>(entry.previous), units_, values);
      }
      compute::finish_gate(finishes_[gate], static_cast<float*>(entry.input_sums) + gate * units_, cell, units_,
                           values);
      return values;
    };
    if (gates_ == 1) {
      std::memcpy(result, finish(Gate{}), units_ * sizeof(float));
      return;
    }
    const float* input = gates_ == kMostGates ? finish(kInputGate) : nullptr;
    compute::update_cell(finish(kForget), input, finish(kCandidate), cell_limit_, units_, cell);
    compute::emit_hidden(finish(kOutputGate), cell, activation_, units_, result);
  }

  void finish_projection(const void* sums, int64_t count, void* hidden) const override {
    std::memcpy(hidden, sums, count * sizeof(float));
  }

  compute::GateActivation activation_;
  float cell_limit_;
  std::vector<Buffer> held_;  // what the members below point into
  std::array<compute::FloatGate, kMostGates> finishes_{};
  std::array<const float*, kMostGates> diagonals_{};
};

}  // namespace

std::unique_ptr<Cell> make_float_cell(const CellSpec& spec) { return std::make_unique<FloatCell>(spec); }

}  // namespace fastlite::kernels
