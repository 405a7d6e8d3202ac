#pragma once

#include <vector>

#include "delegates/fused/task.h"

namespace fastlite::fused {

// Where the images between tasks would overflow the cache or pass between cores, joins the tasks into one that takes a
// few rows at a time through all of them.
std::vector<Task> group_into_bands(const ir::Graph& source, const Graph& graph, std::vector<Task> tasks, int threads);

}  // namespace fastlite::fused
