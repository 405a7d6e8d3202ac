#include "rewrite/graph.h"

#include <algorithm>
#include <map>
#include <utility>

namespace fastlite::rewrite {
namespace {

Tensors tensors_at(const ir::Graph& graph, const std::vector<int>& indices) {
  Tensors tensors;
  for (const int index : indices) tensors.push_back(index == model::kAbsent ? nullptr : graph.tensors[index]);
  return tensors;
}

}  // namespace

Graph::Graph(const ir::Graph& source, const ir::Partition& partition)
    : source_(source), inputs_(tensors_at(source, partition.inputs)) {
  for (const int index : partition.outputs) links_[outputs_.emplace_back(source.tensors[index])].is_output = true;
  for (const int index : partition.nodes) {
    const ir::Node& node = source.nodes[index];
    const auto add_stage = [&](Stage stage, std::string_view name) {
      stage.name = name;
      stage.nodes = {index};
      stage.position = index;
      link(std::move(stage));
    };
    const std::span<const ir::Op> ops = node.ops();
    for (size_t i = 0; i < ops.size(); ++i) {
      add_stage(Stage(ops[i]), node.expansion ? node.expansion->names[i] : node.source->name);
    }
    if (ops.empty()) {
      add_stage({tensors_at(source, node.source->inputs), tensors_at(source, node.source->outputs), node.source},
                node.source->name);
    }
  }
}

const Graph::Links& Graph::links(const Tensor& tensor) const {
  static const Links kNone;
  const auto found = links_.find(&tensor);
  return found != links_.end() ? found->second : kNone;
}

Stage& Graph::link(Stage stage) {
  Stage& added = stages_.emplace_back(std::move(stage));
  added.removed = false;
  for (const Tensor* input : added.inputs) {
    // Constants have no readers on record: one may have thousands, and none is ever fused away.
    if (input == nullptr || input->constant) continue;
    std::vector<Stage*>& readers = links_[input].readers;
    if (readers.empty() || readers.back() != &added) readers.push_back(&added);
  }
  for (const Tensor* output : added.outputs) links_[output].writer = &added;
  return added;
}

void Graph::remove(Stage& stage) {
  stage.removed = true;
  for (const Tensor* input : stage.inputs) {
    if (input != nullptr) std::erase(links_[input].readers, &stage);
  }
  for (const Tensor* output : stage.outputs) links_[output].writer = nullptr;
}

std::vector<Stage*> Graph::sorted() {
  std::unordered_map<const Stage*, int> waiting_for;
  for (const Stage& stage : stages_) {
    if (stage.removed) continue;
    for (const Tensor* output : stage.outputs) {
      for (const Stage* reader : readers(*output)) ++waiting_for[reader];
    }
  }
  std::multimap<int, Stage*> ready;
  for (Stage& stage : stages_) {
    if (!stage.removed && !waiting_for.contains(&stage)) ready.emplace(stage.position, &stage);
  }
  std::vector<Stage*> order;
  while (!ready.empty()) {
    const Stage* stage = order.emplace_back(ready.extract(ready.begin()).mapped());
    for (const Tensor* output : stage->outputs) {
      for (Stage* reader : readers(*output)) {
        if (--waiting_for[reader] == 0) ready.emplace(reader->position, reader);
      }
    }
  }
  return order;
}

void Graph::visit(FunctionRef<void(Stage&)> rewrite) {
  if (order_of_ != stages_.size()) {
    order_ = sorted();
    order_of_ = stages_.size();
  }
  for (Stage* stage : std::vector(order_)) {
    if (!stage->removed) rewrite(*stage);
  }
}

Stage* Graph::only_reader(const Tensor& tensor) const {
  const Links& found = links(tensor);
  return found.readers.size() == 1 && !found.is_output ? found.readers[0] : nullptr;
}

bool Graph::is_private_to(const Tensor& tensor, std::span<Stage* const> stages) const {
  return !is_output(tensor) && std::ranges::all_of(readers(tensor), [&](const Stage* reader) {
    return std::ranges::find(stages, reader) != stages.end();
  });
}

bool Graph::is_unneeded(const Stage& stage) const {
  return std::ranges::all_of(stage.outputs, [this](const Tensor* output) { return is_private_to(*output, {}); });
}

const Tensor* Graph::make_tensor(Tensor tensor) {
  tensor.index = -1;
  return &made_tensors_.emplace_back(std::move(tensor));
}

const Quantization* Graph::make_quantization(Quantization quantization) {
  return &made_quantizations_.emplace_back(std::move(quantization));
}

const Tensor* Graph::make_tensor(const Tensor& like, const Shape& shape) {
  return make_tensor({-1, like.type, shape, like.quantization, nullptr});
}

Stage& Graph::replace(std::span<Stage* const> old, Stage stage) {
  // Keeps names and node lists short where a pass merges a chain of thousands one link at a time.
  constexpr size_t kLongestName = 200;
  const bool named = !stage.name.empty();
  stage.nodes.clear();
  stage.position = 0;
  for (Stage* gone : old) {
    if (!named && stage.name.size() < kLongestName) stage.name += (stage.name.empty() ? "" : "+") + gone->name;
    if (gone->nodes.size() > stage.nodes.size()) std::swap(gone->nodes, stage.nodes);
    stage.nodes.insert(stage.nodes.end(), gone->nodes.begin(), gone->nodes.end());
    stage.position = std::max(stage.position, gone->position);
    remove(*gone);
  }
  return link(std::move(stage));
}

Stage& Graph::add(Stage stage, const Stage& neighbour) {
  if (stage.name.empty()) stage.name = neighbour.name;
  // A reshape may join another step later, which would then count the neighbour's work too.
  if (stage.as<ir::Reshape>() == nullptr) stage.nodes = neighbour.nodes;
  stage.position = neighbour.position;
  return link(std::move(stage));
}

const Tensor* Graph::reshaped(const Tensor& tensor, const Shape& shape, const Stage& reader) {
  if (shape == tensor.shape) return &tensor;
  const Tensor* view = make_tensor({-1, tensor.type, shape, tensor.quantization, tensor.constant});
  // As early as it can, so that it never stands between the stages of a band.
  if (!tensor.constant) add(Stage({ir::Reshape{}, {&tensor}, {view}}), reader).position = 0;
  return view;
}

void Graph::absorb_if_unread(const Tensor& tensor, Stage& heir) {
  Stage* stage = writer(tensor);
  if (stage == nullptr || !is_unneeded(*stage)) return;
  if (stage->nodes.size() > heir.nodes.size()) std::swap(stage->nodes, heir.nodes);
  heir.nodes.insert(heir.nodes.end(), stage->nodes.begin(), stage->nodes.end());
  remove(*stage);
}

std::vector<int> nodes_of(const Stage& stage) {
  std::vector<int> nodes = stage.nodes;
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

}  // namespace fastlite::rewrite
