#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "compute/depthwise/depthwise.h"
#include "steps/epilogue.h"
#include "steps/fusion.h"

namespace fastlite::steps {

// A depthwise convolution's packed weights, epilogue and kernel. Its input has one channel for each of the output's.
// A hybrid operator's is already quantized.
class DepthwiseFilter {
 public:
  DepthwiseFilter(const ir::Op& op, const Setup& setup, const Fusion& fusion);

  // For one call of `run`; aligned.
  size_t scratch_bytes() const { return plan_.scratch_bytes; }
  int row_multiple() const { return lies_flat_ ? compute::kDepthwiseTile : plan_.row_multiple; }

  bool has_constant_weights() const { return packed_ != nullptr; }
  size_t run_time_weights_bytes() const;
  const std::byte* pack_run_time_weights(const ir::Arguments& arguments, std::byte* to);

  // The units in which threads share an image: its rows, or the pixels of an image that is one row or one column.
  int lines() const { return is_sequence() ? plan_.depthwise.x.outputs : plan_.depthwise.y.outputs; }
  compute::DepthwiseRegion region_of_lines(Span lines) const;
  compute::DepthwiseRegion region_of_rows(Span rows) const;

  // For the first image of the arguments.
  compute::DepthwiseOperands operands(const ir::Arguments& arguments) const;
  void run(const compute::DepthwiseOperands& operands, const compute::DepthwiseRegion& region) const {
    plan_.run(operands, region);
  }

 private:
  struct Packed;

  bool is_sequence() const { return plan_.depthwise.y.outputs == 1; }
  int weight(const void* weights, size_t tap, int channel) const;
  void pack(const void* weights, const void* bias, std::byte* to) const;
  void fill_hybrid_terms(const void* weights, const void* bias, std::span<int32_t> sums, std::span<float> floats) const;

  bool lies_flat_;  // a column of pixels, seen as a row
  bool hybrid_;
  DType weights_type_;
  int32_t weights_zero_point_;
  int32_t input_zero_point_;
  Epilogue epilogue_;
  compute::DepthwisePlan plan_;
  std::shared_ptr<const Packed> packed_;
};

}  // namespace fastlite::steps
