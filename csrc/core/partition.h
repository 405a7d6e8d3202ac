#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/delegate.h"
#include "model/model.h"

namespace fastlite {

// Something that runs as one step: a node, or a DELEGATE node that stands for several.
struct Unit {
  int node = 0;
  std::vector<int> inputs;  // tensors
  std::vector<int> outputs;
  bool ordered = false;  // it touches state, and keeps its order among its like
  // In place of `ordered`: the one resource variable that it reads or assigns. It may pass the units of others.
  std::optional<int32_t> variable{};
};

// One of the file's nodes. It keeps its order if it has effects or reads a variable.
Unit unit_of(const model::Subgraph& graph, int node, bool has_effects);

// Units that can run together, and are all claimed or all not.
struct Subset {
  bool claimed = false;
  std::vector<int> units;  // positions in the list that was split
};

// Reorders units, given in a valid order, into few subsets that can run one after another. The first ready unit fixes a
// subset's kind, and every unit of that kind joins as it becomes ready.
std::vector<Subset> split_into_subsets(std::span<const Unit> units, const std::vector<bool>& claimed,
                                       size_t tensor_count);

// Moves each claimed unit to the last subset that still comes before all that need it. Its result is then made next to
// its use, where the two can be fused and the cache still holds it.
std::vector<Subset> postpone_claimed(std::span<const Unit> units, std::vector<Subset> subsets, size_t tensor_count);

// The same units in the same order, each in a subset of its own.
std::vector<Subset> single_units(std::span<const Subset> subsets);

// `reads` counts, by tensor, how often all the units read it, and one more where it must outlast them.
ir::Partition partition_of(std::span<const Unit> units, const Subset& subset, std::span<const int> reads);

// The DELEGATE node that stands for a subset and its partition.
Unit merged_unit(int node, std::span<const Unit> units, const Subset& subset, const ir::Partition& partition);

}  // namespace fastlite
