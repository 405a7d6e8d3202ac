#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace fastlite::xnnpack {

// A lowered operator that does the work of one or more nodes.
struct Merged {
  ir::Op op;
  std::string name;
  std::vector<int> nodes;
};

// The partition's nodes in order, with each convolution taking over the padding before it and the clamps after it.
std::vector<Merged> merge_nodes(const ir::Graph& graph, const ir::Partition& partition);

}  // namespace fastlite::xnnpack
