#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rewrite/graph.h"
#include "schedule/call.h"

namespace fastlite::fused {

using ir::Tensor;
using ir::Tensors;
using rewrite::Graph;

// A compiled stage, or a group of them.
struct Task {
  std::string name;
  std::vector<int> nodes;
  Tensors inputs;  // null where absent
  Tensors outputs;
  std::unique_ptr<steps::Step> step;
  schedule::Copy copy{};
};

// In running order.
std::vector<Task> compile_stages(Graph& graph, const steps::Setup& setup);

// It keeps no pointer into `graph`.
std::unique_ptr<ir::Executable> schedule_tasks(const Graph& graph, std::vector<Task> tasks, int threads);

}  // namespace fastlite::fused
