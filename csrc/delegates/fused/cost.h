#pragma once

#include <span>

#include "ir/graph.h"

namespace fastlite::fused {

// Roughly how many nanoseconds the nodes' multiply-adds take on one core.
inline double product_time(const ir::Graph& graph, std::span<const int> nodes) {
  constexpr double kFloatsPerNanosecond = 120;
  constexpr double kBytesPerNanosecond = 450;
  double time = 0;
  for (const int node : nodes) {
    const ir::Op& op = *graph.nodes[node].lowered;
    time += static_cast<double>(ir::multiply_adds(op)) /
            (is_8bit(op.output().type) ? kBytesPerNanosecond : kFloatsPerNanosecond);
  }
  return time;
}

}  // namespace fastlite::fused
