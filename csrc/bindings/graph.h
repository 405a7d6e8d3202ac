#pragma once

#include <span>

#include "bindings/bindings.h"
#include "ir/graph.h"

namespace fastlite::bindings {

// A `fastlite.graph.Graph`. It is a copy, so it may outlive the plan.
py::object graph_object(const ir::Graph& graph);
// Copies of its parts: a tuple of `Node`s, and a `Partition`.
py::tuple node_objects(const ir::Graph& graph, std::span<const int> nodes);
py::object partition_object(const ir::Graph& graph, const ir::Partition& partition);

}  // namespace fastlite::bindings
