#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "bindings/bindings.h"
#include "ir/graph.h"

namespace fastlite::bindings {

// A `fastlite.graph.Graph`. It is a copy, so it may outlive the plan.
py::object graph_object(const ir::Graph& graph);
// Copies of its parts: a tuple of `Node`s, and a `Partition`.
py::tuple node_objects(const ir::Graph& graph, std::span<const int> nodes);
py::object partition_object(const ir::Graph& graph, const ir::Partition& partition);

// The name of the operator's struct in ir/op.h, and its members by their names.
std::pair<std::string_view, py::dict> describe_lowered(const ir::Op& op);
// Every option by the schema's name, defaults included. Enums are given by name.
py::dict options_dict(const model::Options& options);

}  // namespace fastlite::bindings
