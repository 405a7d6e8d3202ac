#include "steps/lstm_loop.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/interrupt.h"
#include "compute/elementwise/gates.h"
#include "steps/look_ahead.h"

namespace fastlite::steps {

using Role = LstmLoop::Role;

LstmRunner::LstmRunner(const LstmLoop& loop, const Setup& setup)
    : roles_(loop.roles),
      sequence_(loop.sequence),
      time_(loop.time),
      hidden_(loop.hidden),
      cell_(loop.cell),
      length_(loop.length),
      batch_(loop.of_hidden.output().shape[0]),
      units_(loop.of_hidden.output().shape[1] / 4),
      chunk_(items_per_product(loop.of_input, length_)),
      item_bytes_(bytes_of(loop.of_input.input())),
      sum_bytes_(bytes_of(loop.of_hidden.output())),
      of_inputs_(product_of_items(loop.of_input, chunk_, setup)),
      of_hidden_(loop.of_hidden, setup),
      input_sums_(layout_.add(chunk_ * sum_bytes_)),
      sums_(layout_.add(sum_bytes_ + kReadSlack)) {}

size_t LstmRunner::scratch_bytes() const {
  return layout_.bytes() + std::max(of_inputs_.scratch_bytes(), of_hidden_.scratch_bytes());
}

void LstmRunner::update_state(const float* input_sums, float* sums, float* cell, float* hidden) const {
  using Kind = compute::GateActivation::Kind;
  const ptrdiff_t units = units_;
  const auto finish = [&](int gate, int gates, Kind activation) {
    compute::finish_gate({.activation = {activation}}, input_sums + gate * units, nullptr, gates * units_,
                         sums + gate * units);
  };
  for (int entry = 0; entry < batch_; ++entry, input_sums += 4 * units, sums += 4 * units) {
    finish(0, 2, Kind::kLogistic);
    finish(2, 1, Kind::kTanh);
    finish(3, 1, Kind::kLogistic);
    compute::update_cell(sums + units, sums, sums + 2 * units, std::numeric_limits<float>::infinity(), units_,
                         cell + entry * units);
    compute::emit_hidden(sums + 3 * units, cell + entry * units, {Kind::kTanh}, units_, hidden + entry * units);
  }
}

bool LstmRunner::run(std::span<std::byte* const> values, int64_t passes, std::byte* scratch, ThreadPool& pool) const {
  const int64_t start = *area<int32_t>(values[time_], 0);
  if (start < 0 || start + passes > length_) return false;
  std::byte* const hidden = values[hidden_];
  const size_t hidden_bytes = sum_bytes_ / 4;
  for (int64_t time = start, first = -chunk_; time < start + passes; ++time) {
    if (time >= first + chunk_) {
      check_interrupt();
      first = std::min(time, length_ - chunk_);
      of_inputs_.run({values[sequence_] + first * item_bytes_}, scratch + input_sums_, scratch + layout_.bytes(), pool);
    }
    of_hidden_.run({hidden}, scratch + sums_, scratch + layout_.bytes(), pool);
    update_state(area<float>(scratch, input_sums_ + (time - first) * sum_bytes_), area<float>(scratch, sums_),
                 area<float>(values[cell_], 0), area<float>(hidden, 0));
    for (size_t i = 0; i < roles_.size(); ++i) {
      if (roles_[i] == Role::kAllResults) std::memcpy(values[i] + time * hidden_bytes, hidden, hidden_bytes);
    }
  }
  for (size_t i = 0; i < roles_.size(); ++i) {
    if (roles_[i] == Role::kLastResult) std::memcpy(values[i], hidden, hidden_bytes);
    if (roles_[i] == Role::kCounter) *area<uint32_t>(values[i], 0) += static_cast<uint32_t>(passes);
  }
  return true;
}

}  // namespace fastlite::steps
