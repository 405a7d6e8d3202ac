#pragma once

#include "bindings/bindings.h"
#include "ir/graph.h"

namespace fastlite::bindings {

// A `fastlite.graph.Graph`. It is a copy, so it may outlive the plan.
py::object graph_object(const ir::Graph& graph);

}  // namespace fastlite::bindings
