#include <utility>

#include "ir/clamp.h"
#include "rewrite/match.h"
#include "rewrite/passes.h"

namespace fastlite::rewrite {

void merge_clamps(Graph& graph, Supports supports) {
  graph.visit([&](Stage& stage) {
    Stage* product = is(&stage, ir::Unary::Kind::kClamp) ? graph.writer(stage.input()) : nullptr;
    if (product == nullptr || product->lowered() == nullptr || !has_epilogue(*product) ||
        graph.only_reader(stage.input()) == nullptr || !same_encoding(stage.input(), stage.output())) {
      return;
    }
    ir::Op op = product->op();
    *own_clamp(op) = ir::compose(*own_clamp(op), stage.as<ir::Unary>()->clamp);
    op.outputs = stage.outputs;
    if (supports(op)) graph.replace({product, &stage}, Stage(std::move(op)));
  });
}

}  // namespace fastlite::rewrite
