#include <vector>

#include "rewrite/match.h"
#include "rewrite/passes.h"

namespace fastlite::rewrite {
namespace {

void add_before(Graph& graph, Stage& split) {
  std::vector<Stage*> covered;
  Tensors sums;
  Stage* other = nullptr;
  for (size_t i = 0; i < split.outputs.size(); ++i) {
    Stage* sum = graph.only_reader(split.output(i));
    if (!is(sum, ir::Binary::Kind::kAdd)) return;
    const Tensor& addend = other_input(*sum, split.output(i));
    if (i == 0) other = graph.writer(addend);
    if (!is<ir::Split>(other) || other == &split || other->outputs.size() != split.outputs.size() ||
        other->outputs[i] != &addend || addend.shape != split.output(i).shape || graph.only_reader(addend) != sum) {
      return;
    }
    covered.push_back(sum);
    sums.push_back(&sum->output());
  }
  if (other == nullptr || other->input().shape != split.input().shape ||
      other->as<ir::Split>()->axis != split.as<ir::Split>()->axis) {
    return;
  }
  const Tensor* whole = graph.make_tensor(split.input(), split.input().shape);
  const ir::Op sum{ir::Binary{ir::Binary::Kind::kAdd}, {&split.input(), &other->input()}, {whole}};
  graph.replace(covered, Stage(sum)).name = "ADD";
  graph.replace({&split, other}, Stage({split.op().attributes, {whole}, sums})).name = split.name;
}

}  // namespace

void add_before_splitting(Graph& graph) {
  graph.visit([&](Stage& stage) {
    if (is<ir::Split>(&stage) && stage.input().type == DType::kFloat32) add_before(graph, stage);
  });
}

}  // namespace fastlite::rewrite
