#pragma once

#include <memory>
#include <vector>

#include "delegates/fused/task.h"
#include "ir/executable.h"

namespace fastlite::fused {

// Lays out the tasks' tensors in scratch memory, and runs them in order. It keeps no pointer into `graph`.
std::unique_ptr<ir::Executable> make_program(const ir::Graph& source, const Graph& graph, std::vector<Task> tasks,
                                             int threads);

}  // namespace fastlite::fused
