#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compute/elementwise/map.h"
#include "steps/elementwise/broadcast.h"
#include "steps/step.h"

namespace fastlite::steps {

// How many elements are worth a thread.
inline constexpr int64_t kCheapGrain = 32768;
inline constexpr int64_t kCostlyGrain = 8192;

// A map of up to three operands that are broadcast to the output's shape.
class BroadcastMap {
 public:
  static constexpr size_t kMostOperands = 3;

  BroadcastMap(compute::Map map, std::span<const Broadcast::Operand> operands, const Shape& output, size_t output_size,
               int64_t grain);

  void run(const void* const* operands, void* output, ThreadPool& pool) const;
  // The elements [first, end), which are whole parts for leading indices.
  void run_part(const void* const* operands, void* output, int64_t first, int64_t end) const;

 private:
  void run_units(const void* const* operands, void* output, int64_t first, int64_t end) const;

  compute::Map map_;
  Broadcast broadcast_;
  size_t output_size_;
  int64_t grain_;      // in units
  int64_t whole_ = 0;  // the elements, where one call of the map does it all
};

// The rows of steps whose output row i reads only row i, or the only row, of each input.
class RowWiseStep : public Step {
 public:
  RowWiseStep(std::span<const ir::Tensor* const> inputs, const ir::Tensor& output);

  bool splits_by_rows() const override { return row_elements_ > 0; }
  Span input_rows(size_t input, Span output) const override {
    return (one_row_ >> input & 1) != 0 ? Span{0, 1} : output;
  }

 protected:
  int64_t row_elements() const { return row_elements_; }

 private:
  int64_t row_elements_ = 0;
  uint32_t one_row_ = 0;  // a bit for each input
};

// What an elementwise operator computes.
struct Elementwise {
  compute::Map map;
  int64_t grain = kCheapGrain;
  // The map reads this many of the operator's inputs, from that one on.
  size_t first_input = 0;
  size_t input_count = 1;
  // Given all of the last of those beforehand, it throws for a value that has no answer. It writes nothing.
  compute::Map check{};
};

// Throws if there is no map, naming the operator's types.
std::unique_ptr<Step> make_map_step(const ir::Op& op, Elementwise elementwise);

}  // namespace fastlite::steps
