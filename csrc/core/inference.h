#pragma once

#include <memory>
#include <span>

#include "core/kernel_step.h"
#include "core/plan.h"

namespace fastlite {

// The file's shapes and order.
std::unique_ptr<Plan> stored_plan(const Context& context, int subgraph);

// Infers a node's output shapes on its kernel, and folds or lowers it where it can.
std::unique_ptr<KernelStep> infer_node(Context& context, Plan& plan, ir::Node& node, const Registration& registration);

// A subgraph's operators on a caller's tensors, whose types must be the subgraph's. Sets the results' shapes. Null
// unless each node is folded or lowered, and lowered ones write each result.
std::shared_ptr<const ir::Expansion> expand_call(Context& context, int subgraph, std::span<Tensor* const> arguments,
                                                 std::span<Tensor* const> results);

}  // namespace fastlite
