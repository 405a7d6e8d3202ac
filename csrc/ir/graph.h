#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/op.h"
#include "ir/tensor.h"
#include "model/model.h"

namespace fastlite::ir {

// A composite's decomposition at the shapes of one call, as lowered operators on the caller's own tensors.
struct Expansion {
  std::vector<Op> ops;                  // in an order in which they can run
  std::vector<std::string_view> names;  // of each, as in the file
  std::deque<Tensor> tensors;           // those between them, and their constants
  std::vector<int> subgraphs;           // that they come from
};

struct Node {
  int index = 0;
  const model::Operator* source = nullptr;  // the name, options and tensor indices in the file
  std::optional<Op> lowered;
  bool folded = false;  // its outputs are constants
  std::shared_ptr<const Expansion> expansion{};

  // The lowered operators that do its work; none if only its kernel can.
  std::span<const Op> ops() const {
    if (expansion) return expansion->ops;
    return lowered ? std::span(&*lowered, 1) : std::span<const Op>();
  }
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
