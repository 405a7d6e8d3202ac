#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/op.h"
#include "ir/tensor.h"
#include "model/model.h"

namespace fastlite::ir {

struct Node {
  int index = 0;
  const model::Operator* source = nullptr;  // the name, options and tensor indices in the file
  std::optional<Op> lowered;
  bool folded = false;  // its outputs are constants
};

// A subgraph at one set of input shapes, under the file's numbering. It outlives what is compiled from it.
struct Graph {
  std::shared_ptr<const model::Model> model;
  int index = 0;
  std::vector<const Tensor*> tensors;
  std::vector<Node> nodes;

  const model::Subgraph& source() const { return model->subgraphs[index]; }
};

// Nodes that run as one step.
struct Partition {
  std::vector<int> nodes;    // in an order in which they can run
  std::vector<int> inputs;   // sorted; every tensor that they read and do not write, constants included
  std::vector<int> outputs;  // sorted; those that are needed outside
};

}  // namespace fastlite::ir
