#include "kernels/recurrent/cell.h"

#include <algorithm>
#include <cstring>

#include "base/interrupt.h"

namespace fastlite::kernels {

Cell::Cell(const CellSpec& spec)
    : gates_(spec.gates),
      units_(spec.units),
      steps_(spec.steps),
      batch_(spec.batch),
      time_major_(spec.time_major),
      backward_(spec.backward),
      sum_bytes_(byte_size(DType::kFloat32, {gates_, units_})),
      hidden_bytes_(byte_size(spec.hidden->type, {spec.outputs})),
      cell_bytes_(spec.cell != nullptr ? byte_size(spec.cell->type, {units_}) : 0),
      outputs_(spec.outputs) {
  const auto product = [&](const ir::Tensor& input, int64_t rows, const PerGate& matrices, const PerGate& biases = {}) {
    return StackedProduct({input, rows, spec.asymmetric_inputs}, spec.used(matrices), spec.used(biases), spec.threads);
  };
  const auto sums = [&](int steps) {
    return layout_.add(steps::made_up(DType::kFloat32, {steps, batch_, gates_, units_}));
  };
  const int64_t rows = int64_t{steps_} * batch_;
  // Normalization would cancel a bias, so then it comes afterwards.
  input_product_ = product(*spec.input, rows, spec.input_weights, spec.normalizes() ? PerGate{} : spec.biases);
  input_sums_ = sums(steps_);
  if (spec.auxiliary != nullptr) {
    auxiliary_product_ = product(*spec.auxiliary, rows, spec.auxiliary_weights);
    auxiliary_sums_ = sums(steps_);
  }
  PerGate matrices = spec.recurrent_weights;
  for (const ir::Tensor*& matrix : matrices) {
    if (matrix != nullptr && matrix->shape.rank() == 1) matrix = nullptr;
  }
  recurrent_product_ = product(*spec.hidden, batch_, matrices);
  recurrent_sums_ = sums(1);
  spare_ = layout_.add(sum_bytes_);
}

void Cell::set_projection(const CellSpec& spec, const ir::Tensor& input, FloatRange clamp) {
  projection_ = StackedProduct({input, batch_, spec.asymmetric_inputs}, {&spec.projection, 1},
                               {&spec.projection_bias, 1}, spec.threads, clamp);
  projected_bytes_ = byte_size(input.type, {units_});
  projected_ = layout_.add(projected_bytes_ * batch_);
  projection_sums_ = layout_.add(steps::made_up(DType::kFloat32, {batch_, outputs_}));
}

size_t Cell::scratch_bytes() const {
  return layout_.bytes() + std::max({input_product_.scratch_bytes(), auxiliary_product_.scratch_bytes(),
                                     recurrent_product_.scratch_bytes(), projection_.scratch_bytes()});
}

void Cell::run(const CellMemory& memory) const {
  std::byte* const scratch = memory.scratch;
  const auto multiply = [&](const StackedProduct& product, const void* input, size_t sums) {
    product.run(input, scratch + sums, scratch + layout_.bytes(), memory.pool);
  };
  multiply(input_product_, memory.input, input_sums_);
  if (auxiliary_product_) {
    multiply(auxiliary_product_, memory.auxiliary, auxiliary_sums_);
    compute::add_products(steps::area<float>(scratch, auxiliary_sums_), nullptr,
                          int64_t{steps_} * batch_ * gates_ * units_, steps::area<float>(scratch, input_sums_));
  }
  for (int64_t step = 0; step < steps_; ++step) {
    check_interrupt();
    const int64_t time = backward_ ? steps_ - 1 - step : step;
    const auto row = [&](int64_t entry) { return time_major_ ? time * batch_ + entry : entry * steps_ + time; };
    if (recurrent_product_) {
      multiply(recurrent_product_, memory.hidden, recurrent_sums_);
    } else {
      std::memset(scratch + recurrent_sums_, 0, sum_bytes_ * batch_);
    }
    for (int64_t entry = 0; entry < batch_; ++entry) {
      std::byte* hidden = memory.hidden + entry * hidden_bytes_;
      update({scratch + input_sums_ + row(entry) * sum_bytes_, scratch + recurrent_sums_ + entry * sum_bytes_,
              scratch + spare_, memory.cell + entry * cell_bytes_, hidden,
              projection_ ? scratch + projected_ + entry * projected_bytes_ : hidden});
    }
    if (projection_) {
      multiply(projection_, scratch + projected_, projection_sums_);
      finish_projection(scratch + projection_sums_, int64_t{batch_} * outputs_, memory.hidden);
    }
    for (int64_t entry = 0; entry < batch_; ++entry) {
      std::memcpy(memory.output + row(entry) * memory.output_pitch, memory.hidden + entry * hidden_bytes_,
                  hidden_bytes_);
    }
  }
}

}  // namespace fastlite::kernels
