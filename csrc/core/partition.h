#pragma once

#include <span>
#include <vector>

#include "model/model.h"

namespace fastlite {

// Something that runs as one step: a node, or a DELEGATE node that stands for several.
struct Unit {
  int node = 0;
  std::vector<int> inputs;  // tensors; may hold model::kAbsent
  std::vector<int> outputs;
  bool ordered = false;  // it touches state, and keeps its order among its like
};

// Units that can run together, and are all claimed or all not.
struct Subset {
  bool claimed = false;
  std::vector<int> units;  // positions in the list that was split
};

// Reorders units, given in a valid order, into few subsets that can run one after another. The first ready unit fixes a
// subset's kind, and every unit of that kind joins as it becomes ready.
std::vector<Subset> split_into_subsets(std::span<const Unit> units, const std::vector<bool>& claimed,
                                       size_t tensor_count);

// The same units in the same order, each in a subset of its own.
std::vector<Subset> single_units(std::span<const Subset> subsets);

}  // namespace fastlite
