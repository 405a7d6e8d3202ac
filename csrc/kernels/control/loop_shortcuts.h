#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/kernel.h"
#include "core/subgraph.h"
#include "kernels/control/loop_patterns.h"
#include "kernels/support/inner_step.h"

namespace fastlite::kernels {

// Does the work of a loop body's patterns in their nodes' place: it writes a list's item where the list lies, and
// multiplies many steps of a sequence at once.
class LoopShortcuts {
 public:
  // Takes the nodes from the body, whose inputs and outputs must be equal in number.
  explicit LoopShortcuts(Subgraph& body);

  // Call whenever the body is allocated. If its shapes do not suit the patterns, it gets its nodes back for good.
  void review();
  // Whether the value at that position stays in the body's input, where it is updated.
  bool updates_in_place(int position) const;

  // Returns the bytes of scratch that it needs.
  size_t prepare();
  void start_loop();
  void before_iteration(std::byte* scratch);
  void after_iteration() const;

 private:
  struct Batch {
    InnerStep step;
    int64_t steps = 0;  // in one run
    size_t offset = 0;  // of their results in the scratch
    int64_t first = 0;  // the step that those start at
  };

  bool active() const { return body_.has_handed_over(); }
  bool suits_plan() const;
  int64_t index_into(const Tensor& sequence, int counter, bool clamps) const;
  Tensor& result_of(const SequenceProduct& product) const;

  Subgraph& body_;
  LoopPatterns patterns_;
  std::vector<Batch> batches_;  // by product
  size_t step_scratch_ = 0;
};

}  // namespace fastlite::kernels
