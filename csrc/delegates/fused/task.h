#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rewrite/graph.h"

namespace fastlite::fused {

using rewrite::bytes_of;
using rewrite::Graph;
using rewrite::Stage;
using rewrite::Tensor;
using rewrite::Tensors;

// A compiled stage, or a group of them.
struct Task {
  std::string name;
  std::vector<int> nodes;
  Tensors inputs;  // null where absent
  Tensors outputs;
  std::unique_ptr<steps::Step> step;
  // If it only copies whole tensors into or out of one: which, and from what byte each part starts.
  enum class Copy : uint8_t { kNone, kJoin, kCut } copy = Copy::kNone;
  std::vector<size_t> offsets{};
};

// In running order.
std::vector<Task> compile_stages(Graph& graph, const steps::Setup& setup);

}  // namespace fastlite::fused
