#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/control/callee.h"

namespace fastlite::kernels {

// A loop's condition that only holds int32 counters below limits, as a recurrent layer's does. Comparing them directly
// costs far less than a call of the subgraph.
class Bounds {
 public:
  explicit Bounds(const Subgraph& condition);

  // Nothing if the condition is of another kind, or a counter is not a single value.
  std::optional<bool> hold(Tensors values) const;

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
