#include "rewrite/byte_chain.h"
#include "rewrite/passes.h"

namespace fastlite::rewrite {

void tabulate_byte_chains(Graph& graph) {
  graph.visit([&](Stage& first) {
    if (first.as<ir::Unary>() == nullptr && first.as<ir::Binary>() == nullptr) return;
    const Tensor& source = first.input(first.input().constant ? first.inputs.size() - 1 : 0);
    const std::optional<ByteChain> chain = find_byte_chain(graph, source);
    if (!chain) return;
    graph.replace(chain->stages, Stage({&source}, {chain->result}, chain->table));
  });
}

}  // namespace fastlite::rewrite
