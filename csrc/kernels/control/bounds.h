#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/control/callee.h"
#include "steps/lstm_loop.h"

namespace fastlite::kernels {

// A loop's condition that only holds int32 counters below limits, as a recurrent layer's does. Comparing them directly
// costs far less than a call of the subgraph.
class Bounds {
 public:
  explicit Bounds(const Subgraph& condition);

  // The least distance from a counter up to its limit; the condition holds while that is positive. Nothing if the
  // condition is of another kind, or a counter is not a single value.
  std::optional<int64_t> headroom(Tensors values) const;
  // Whether each pass of that loop takes one from the headroom.
  bool count_passes(const steps::LstmLoop& loop) const;

 private:
  struct Operand {
    int position = -1;  // among the loop's values, unless it is a constant
    int32_t constant = 0;
  };
  struct Less {
    Operand counter;
    Operand limit;
  };

  static std::optional<Operand> operand_of(const Subgraph& condition, int tensor);

  std::vector<Less> terms_;
};

}  // namespace fastlite::kernels
