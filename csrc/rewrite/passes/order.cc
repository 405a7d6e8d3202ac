#include <climits>
#include <vector>

#include "rewrite/passes.h"

namespace fastlite::rewrite {

void remove_unneeded(Graph& graph) {
  const std::vector<Stage*> order = graph.sorted();
  for (auto stage = order.rbegin(); stage != order.rend(); ++stage) {
    if (graph.is_unneeded(**stage)) graph.remove(**stage);
  }
}

void delay_updates(Graph& graph) {
  graph.visit([&](Stage& stage) {
    if (stage.as<ir::UpdateSlice>() != nullptr && graph.readers(stage.input()).size() > 1) stage.position = INT_MAX;
  });
}

}  // namespace fastlite::rewrite
