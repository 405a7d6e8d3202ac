#include "core/partition.h"

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>
#include <map>
#include <queue>
#include <utility>

namespace fastlite {
namespace {

struct Dependencies {
  std::vector<std::vector<int>> successors;
  std::vector<int> waiting_for;
};

Dependencies find_dependencies(std::span<const Unit> units, size_t tensor_count) {
  Dependencies found{std::vector<std::vector<int>>(units.size()), std::vector<int>(units.size())};
  std::vector<int> writer(tensor_count, -1);
  int last_ordered = -1;
  std::map<int32_t, int> last_access;  // by variable, since the last ordered unit
  for (int unit = 0; unit < std::ssize(units); ++unit) {
    const auto follow = [&](int earlier) {
      if (earlier < 0) return;
      found.successors[earlier].push_back(unit);
      ++found.waiting_for[unit];
    };
    for (const int tensor : units[unit].inputs) follow(writer[tensor]);
    for (const int tensor : units[unit].outputs) writer[tensor] = unit;
    if (units[unit].ordered) {
      follow(std::exchange(last_ordered, unit));
      for (const auto& [variable, access] : std::exchange(last_access, {})) follow(access);
    } else if (units[unit].variable) {
      follow(std::exchange(last_access.try_emplace(*units[unit].variable, last_ordered).first->second, unit));
    }
  }
  return found;
}

}  // namespace

Unit unit_of(const model::Subgraph& graph, int node, bool has_effects) {
  Unit unit{node, graph.operators[node].inputs, graph.operators[node].outputs, has_effects};
  std::erase(unit.inputs, model::kAbsent);
  unit.ordered |= std::ranges::any_of(unit.inputs, [&](int input) { return graph.tensors[input].is_variable; });
  return unit;
}

std::vector<Subset> split_into_subsets(std::span<const Unit> units, const std::vector<bool>& claimed,
                                       size_t tensor_count) {
  auto [successors, waiting_for] = find_dependencies(units, tensor_count);
  std::array<std::priority_queue<int, std::vector<int>, std::greater<>>, 2> ready;  // by kind
  for (int unit = 0; unit < std::ssize(units); ++unit) {
    if (waiting_for[unit] == 0) ready[claimed[unit] ? 1 : 0].push(unit);
  }
  std::vector<Subset> subsets;
  for (bool kind = !units.empty() && claimed[0]; !ready[0].empty() || !ready[1].empty(); kind = !kind) {
    Subset& subset = subsets.emplace_back(Subset{kind, {}});
    for (auto& queue = ready[kind ? 1 : 0]; !queue.empty();) {
      const int unit = subset.units.emplace_back(queue.top());
      queue.pop();
      for (const int next : successors[unit]) {
        if (--waiting_for[next] == 0) ready[claimed[next] ? 1 : 0].push(next);
      }
    }
  }
  return subsets;
}

std::vector<Subset> postpone_claimed(std::span<const Unit> units, std::vector<Subset> subsets, size_t tensor_count) {
  const std::vector<std::vector<int>> successors = find_dependencies(units, tensor_count).successors;
  std::vector<size_t> homes(units.size());
  for (size_t subset = 0; subset < subsets.size(); ++subset) {
    for (const int unit : std::exchange(subsets[subset].units, {})) homes[unit] = subset;
  }
  // Kinds alternate, so a claimed subset comes just before each of the others.
  const auto latest_before = [&](int next) { return homes[next] - (subsets[homes[next]].claimed ? 0 : 1); };
  for (size_t unit = units.size(); unit-- > 0;) {
    if (!subsets[homes[unit]].claimed || successors[unit].empty()) continue;
    homes[unit] = latest_before(std::ranges::min(successors[unit], {}, latest_before));
  }
  for (int unit = 0; unit < std::ssize(units); ++unit) subsets[homes[unit]].units.push_back(unit);
  std::erase_if(subsets, [](const Subset& subset) { return subset.units.empty(); });
  return subsets;
}

std::vector<Subset> single_units(std::span<const Subset> subsets) {
  std::vector<Subset> singles;
  for (const Subset& subset : subsets) {
    for (const int unit : subset.units) singles.push_back({subset.claimed, {unit}});
  }
  return singles;
}

ir::Partition partition_of(std::span<const Unit> units, const Subset& subset, std::span<const int> reads) {
  ir::Partition partition;
  std::vector<int> read;
  std::vector<int> written;
  for (const int position : subset.units) {
    const Unit& unit = units[position];
    partition.nodes.push_back(unit.node);
    read.insert(read.end(), unit.inputs.begin(), unit.inputs.end());
    written.insert(written.end(), unit.outputs.begin(), unit.outputs.end());
  }
  std::ranges::sort(read);
  std::ranges::sort(written);
  std::ranges::copy_if(written, std::back_inserter(partition.outputs), [&](int tensor) {
    const auto [first, last] = std::equal_range(read.begin(), read.end(), tensor);
    return reads[tensor] > last - first;
  });
  read.erase(std::unique(read.begin(), read.end()), read.end());
  std::ranges::set_difference(read, written, std::back_inserter(partition.inputs));
  return partition;
}

Unit merged_unit(int node, std::span<const Unit> units, const Subset& subset, const ir::Partition& partition) {
  const bool ordered = std::ranges::any_of(
      subset.units, [&](int position) { return units[position].ordered || units[position].variable; });
  return {node, partition.inputs, partition.outputs, ordered};
}

}  // namespace fastlite
