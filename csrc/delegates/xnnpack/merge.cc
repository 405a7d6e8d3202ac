#include "delegates/xnnpack/merge.h"

#include <unordered_map>

#include "delegates/xnnpack/library.h"
#include "ir/padding.h"

namespace fastlite::xnnpack {
namespace {

std::optional<ir::Op> absorb_clamp(ir::Op product, const ir::Op& next) {
  FloatRange* clamp = ir::own_clamp(product);
  const auto* unary = next.as<ir::Unary>();
  if (clamp == nullptr || unary == nullptr || unary->kind != ir::Unary::Kind::kClamp) return std::nullopt;
  *clamp = ir::compose(*clamp, unary->clamp);
  if (!decline_requantization(next).empty() || !decline_clamp(next.output(), *clamp).empty()) return std::nullopt;
  product.outputs = next.outputs;
  return product;
}

}  // namespace

std::vector<Merged> merge_nodes(const ir::Graph& graph, const ir::Partition& partition) {
  std::unordered_map<int, int> uses;  // by tensor
  for (const int tensor : partition.outputs) ++uses[tensor];
  for (const int node : partition.nodes) {
    for (const ir::Tensor* input : graph.nodes[node].lowered->inputs) {
      if (input != nullptr) ++uses[input->index];
    }
  }

  std::vector<Merged> merged;
  std::unordered_map<int, size_t> writers;  // by tensor
  for (const int node : partition.nodes) {
    Merged current{*graph.nodes[node].lowered, std::string(graph.nodes[node].source->name), {node}};
    const int input = current.op.input().index;
    if (const auto writer = writers.find(input); writer != writers.end() && uses[input] == 1) {
      Merged& previous = merged[writer->second];
      std::optional<ir::Op> both = ir::absorb_padding(previous.op, current.op);
      if (!both) both = absorb_clamp(previous.op, current.op);
      if (both) {
        previous.nodes.push_back(node);
        current = {std::move(*both), previous.name + '+' + current.name, std::exchange(previous.nodes, {})};
      }
    }
    writers[current.op.output().index] = merged.size();
    merged.push_back(std::move(current));
  }
  std::erase_if(merged, [](const Merged& entry) { return entry.nodes.empty(); });
  return merged;
}

}  // namespace fastlite::xnnpack
