#include "core/inference.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/dataflow.h"
#include "core/errors.h"
#include "core/folding.h"

namespace fastlite {
namespace {

// Composites that each call the next one twice would otherwise expand without bound.
constexpr size_t kMostExpandedOps = 4096;

class Expander {
 public:
  explicit Expander(int subgraph) { expansion_->subgraphs = {subgraph}; }

  // Returns false if the two differ in encoding.
  bool identify(const Tensor& inner, const Tensor& outer) {
    counterparts_[&inner] = &outer;
    return same_encoding(inner, outer);
  }
  bool knows(const Tensor& inner) const { return counterparts_.contains(&inner); }

  // Returns false if the node has no lowered operators, or there are too many.
  bool append(const ir::Node& node) {
    for (size_t i = 0; i < node.ops().size(); ++i) {
      ir::Op& op = expansion_->ops.emplace_back(node.ops()[i]);
      for (ir::Tensors* tensors : {&op.inputs, &op.outputs}) {
        for (const ir::Tensor*& tensor : *tensors) tensor = counterpart(tensor);
      }
      expansion_->names.push_back(node.expansion ? node.expansion->names[i] : node.source->name);
    }
    if (node.expansion) {
      const std::vector<int>& inner = node.expansion->subgraphs;
      expansion_->subgraphs.insert(expansion_->subgraphs.end(), inner.begin(), inner.end());
    }
    return !node.ops().empty() && expansion_->ops.size() <= kMostExpandedOps;
  }

  std::shared_ptr<const ir::Expansion> result() const { return expansion_; }

 private:
  const ir::Tensor* counterpart(const ir::Tensor* inner) {
    if (inner == nullptr) return nullptr;
    const ir::Tensor*& outer = counterparts_[inner];
    if (outer == nullptr) {
      expansion_->tensors.emplace_back(*inner).index = -1;
      outer = &expansion_->tensors.back();
    }
    return outer;
  }

  std::shared_ptr<ir::Expansion> expansion_ = std::make_shared<ir::Expansion>();
  std::unordered_map<const ir::Tensor*, const ir::Tensor*> counterparts_;
};

}  // namespace

std::unique_ptr<Plan> stored_plan(const Context& context, int subgraph) {
  auto plan = std::make_unique<Plan>();
  plan->graph.model = context.model;
  plan->graph.index = subgraph;
  const model::Subgraph& source = plan->graph.source();
  plan->tensors.reserve(source.tensors.size());
  for (const model::Tensor& tensor : source.tensors) {
    plan->graph.tensors.push_back(&plan->tensors.emplace_back(static_cast<int>(plan->tensors.size()), tensor));
  }
  plan->graph.nodes.reserve(source.operators.size());
  for (const model::Operator& op : source.operators) {
    const int index = static_cast<int>(plan->graph.nodes.size());
    plan->graph.nodes.push_back({index, &op, std::nullopt});
  }
  plan->order = source.order;
  plan->replaced_by_node.assign(source.operators.size(), -1);
  plan->refusals.resize(source.operators.size());
  return plan;
}

std::unique_ptr<KernelStep> infer_node(Context& context, Plan& plan, ir::Node& node, const Registration& registration) {
  auto step = std::make_unique<KernelStep>(Node(context, plan.graph.index, node.index, *node.source, plan.tensors),
                                           registration);
  try {
    step->infer();
    node.folded = is_foldable(*step);
    if (node.folded) {
      fold(*step);
    } else if (step->knows_shapes()) {
      node.lowered = step->kernel().lower(step->node());
      node.expansion = step->kernel().expansion();
    }
  } catch (const Error&) {
    rethrow_at(plan, node.index);
  }
  return step;
}

std::shared_ptr<const ir::Expansion> expand_call(Context& context, int subgraph, std::span<Tensor* const> arguments,
                                                 std::span<Tensor* const> results) {
  const std::unique_ptr<Plan> plan = stored_plan(context, subgraph);
  const model::Subgraph& source = plan->graph.source();
  if (source.operators.empty() || std::ranges::any_of(source.tensors, &model::Tensor::is_variable)) return nullptr;
  PlanRequest request;
  for (const Tensor* argument : arguments) request.input_shapes.push_back(argument->shape);
  classify_tensors(*plan, request);

  Expander expander(subgraph);
  for (size_t i = 0; i < arguments.size(); ++i) {
    Tensor& input = plan->tensors[source.inputs[i]];
    if (!expander.identify(input, *arguments[i])) return nullptr;
    if (!arguments[i]->constant) continue;
    input.constant = arguments[i]->constant;
    input.storage = arguments[i]->storage;
    input.bytes = arguments[i]->bytes;
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& output = plan->tensors[source.outputs[i]];
    if (expander.knows(output) || !expander.identify(output, *results[i])) return nullptr;
  }
  for (const int index : source.order) {
    ir::Node& node = plan->graph.nodes[index];
    const Registration* registration = context.find_kernel(*node.source);
    if (registration == nullptr) return nullptr;
    const std::unique_ptr<KernelStep> step = infer_node(context, *plan, node, *registration);
    if (!node.folded && !expander.append(node)) return nullptr;
  }
  const std::vector<ir::Op>& ops = expander.result()->ops;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto writes_it = [&](const ir::Op& op) { return std::ranges::count(op.outputs, results[i]) > 0; };
    if (std::ranges::none_of(ops, writes_it)) return nullptr;
    results[i]->shape = plan->tensors[source.outputs[i]].shape;
  }
  return expander.result();
}

}  // namespace fastlite
