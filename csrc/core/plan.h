#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "core/context.h"
#include "core/plan_step.h"
#include "core/tensor.h"
#include "ir/graph.h"

namespace fastlite {

struct PlanRequest {
  std::vector<Shape> input_shapes;  // by position
  std::vector<int> dynamic;         // inputs whose shapes are known only during invoke
  std::vector<int> handed_over;     // nodes whose work the caller does
  std::vector<int> kept;            // tensors to treat as outputs
};

// How far planning goes.
enum class PlanStage : uint8_t {
  kStored,    // the file's shapes and order
  kClaimed,   // shapes, and the user's delegates' partitions; nothing is compiled
  kRunnable,  // all delegates, kernels and memory
};

using DelegateStates = std::map<const ir::Delegate*, std::shared_ptr<void>>;

// A DELEGATE node. They are numbered after the file's nodes.
struct DelegateNode {
  std::string delegate;
  ir::Partition partition;
};

struct Refusal {
  std::string delegate;
  std::string reason;
};

// A subgraph made ready for one set of input shapes.
struct Plan {
  PlanStage stage = PlanStage::kStored;
  std::vector<Shape> input_shapes;
  std::vector<Tensor> tensors;
  ir::Graph graph;

  std::vector<DelegateNode> delegate_nodes;
  std::vector<int> replaced_by_node;           // for each of the file's nodes; -1 where none
  std::vector<std::vector<Refusal>> refusals;  // for each of the file's nodes
  std::vector<int> order;                      // the nodes that run, DELEGATE ones included

  // Whether some tensor's size is known only during invoke.
  bool dynamic = false;
  std::vector<int> persistent;  // the tensors whose memory passes from plan to plan
  Buffer arena;
  std::vector<std::unique_ptr<PlanStep>> steps;  // as `order`, less the views that share their input's memory
};

std::unique_ptr<Plan> build_plan(Context& context, int subgraph, const PlanRequest& request, PlanStage stage,
                                 DelegateStates& states);

}  // namespace fastlite
