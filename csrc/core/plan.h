#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/context.h"
#include "core/tensor.h"
#include "ir/graph.h"
#include "schedule/schedule.h"

namespace fastlite {

struct PlanRequest {
  std::vector<Shape> input_shapes;  // by position
  std::vector<int> dynamic;         // inputs whose shapes are known only during invoke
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
  std::string delegate;  // empty if none was offered the node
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
  std::vector<int> persistent;                         // the tensors whose memory passes from plan to plan
  std::vector<int> updated_inputs;                     // for each output, the input tensor that it can overwrite, or -1
  std::vector<int64_t> arena_offsets;                  // by tensor; -1 outside the arena
  std::vector<std::pair<Tensor*, int32_t>> residents;  // tensors that lie in a resource variable, with its handle

  std::unique_ptr<schedule::Schedule> schedule;  // runs `order`
  std::vector<Tensor*> read;                     // its inputs
  std::vector<Tensor*> written;                  // its outputs
  std::vector<void*> arguments;                  // room for the addresses of both

  size_t arena_bytes() const { return schedule ? schedule->scratch_bytes() : 0; }
  int64_t arena_offset(const Tensor& tensor) const { return schedule ? arena_offsets[tensor.index] : -1; }
};

std::unique_ptr<Plan> build_plan(Context& context, int subgraph, const PlanRequest& request, PlanStage stage,
                                 DelegateStates& states);

}  // namespace fastlite
