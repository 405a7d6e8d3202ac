#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "steps/inner_step.h"

// Runs a loop that is an LSTM without calling its body.
namespace fastlite::steps {

struct LstmLoop {
  // What each pass does to one of the loop's values.
  enum class Role : uint8_t {
    kKept,
    kCounter,     // an int32 that grows by one
    kState,       // the hidden state or the cell
    kLastResult,  // a copy of the hidden state
    kAllResults,  // as long as the sequence; it gets the hidden state at the pass's time
  };
  std::vector<Role> roles;
  size_t sequence = 0, time = 0, hidden = 0, cell = 0;  // positions among the values
  int64_t length = 0;                                   // of the sequence
  // FullyConnected operators for one pass, whose sums are the input, forget, candidate and output gates'.
  ir::Op of_input, of_hidden;
};

class LstmRunner {
 public:
  LstmRunner(const LstmLoop& loop, const Setup& setup);

  size_t scratch_bytes() const;
  // Takes the values through that many passes, in place. False, with nothing changed, if they would leave the sequence.
  bool run(std::span<std::byte* const> values, int64_t passes, std::byte* scratch, ThreadPool& pool) const;

 private:
  void update_state(const float* input_sums, float* sums, float* cell, float* hidden) const;

  std::vector<LstmLoop::Role> roles_;
  size_t sequence_, time_, hidden_, cell_;
  int64_t length_;
  int batch_;
  int units_;
  int64_t chunk_;  // items of the sequence in one product
  size_t item_bytes_;
  size_t sum_bytes_;  // of one pass
  InnerStep of_inputs_, of_hidden_;
  ScratchLayout layout_;  // the products' own scratch follows it
  size_t input_sums_;
  size_t sums_;
};

}  // namespace fastlite::steps
