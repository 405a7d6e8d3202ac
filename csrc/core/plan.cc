#include "core/plan.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/allocator.h"
#include "core/dataflow.h"
#include "core/delegate_step.h"
#include "core/folding.h"
#include "core/kernel_step.h"
#include "core/partition.h"
#include "core/unsupported.h"

namespace fastlite {
namespace {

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

// Takes a stored plan through inference, delegation and preparation.
class Planner {
 public:
  Planner(Context& context, Plan& plan, DelegateStates& states)
      : context_(context),
        plan_(plan),
        states_(states),
        kernels_(plan.graph.nodes.size()),
        delegable_(plan.graph.nodes.size()),
        reads_(plan.tensors.size()) {}

  void infer_shapes(const std::vector<int>& handed_over) {
    for (const int index : plan_.graph.source().order) {
      ir::Node& node = plan_.graph.nodes[index];
      const Registration* registration = context_.find_kernel(*node.source);
      if (registration != nullptr) {
        infer_with_kernel(node, *registration);
      } else {
        infer_unknown(node);
      }
      if (node.folded) continue;
      if (std::ranges::find(handed_over, node.index) != handed_over.end()) {
        plan_.refusals[node.index].push_back({"loop", "the loop that calls this subgraph does its work"});
        continue;
      }
      const bool ordered =
          context_.settings.keep_node_order || registration == nullptr || registration->traits.stateful;
      for (const int input : units_.emplace_back(unit_of(plan_.graph.source(), node.index, ordered)).inputs)
        ++reads_[input];
    }
    for (const Tensor& tensor : plan_.tensors) {
      if (tensor.storage == Storage::kPersistent) ++reads_[tensor.index];
    }
  }

  void apply(ir::Delegate& delegate) {
    const std::vector<bool> claimed = ask(delegate);
    if (std::ranges::find(claimed, true) == claimed.end()) return;
    std::vector<Unit> merged;
    std::vector<Subset> subsets = split_into_subsets(units_, claimed, plan_.tensors.size());
    if (context_.settings.single_node_partitions) subsets = single_units(subsets);
    for (const Subset& subset : subsets) {
      if (std::optional<Unit> unit = subset.claimed ? replace(delegate, subset) : std::nullopt) {
        merged.push_back(std::move(*unit));
      } else {
        for (const int position : subset.units) merged.push_back(std::move(units_[position]));
      }
    }
    units_ = std::move(merged);
  }

  void record_order() {
    plan_.order.clear();
    for (const Unit& unit : units_) plan_.order.push_back(unit.node);
  }

  // What a plug-in gives is kept, so that reading an intermediate never calls it again. So is what a node with effects
  // gives, since it may be a plug-in or call a subgraph that has one.
  void keep_readable_tensors() {
    const Settings& settings = context_.settings;
    if (!settings.preserve_all_tensors && !settings.has_plugins()) return;
    for (const Unit& unit : units_) {
      const bool has_effects = unit.node < node_count() && kernels_[unit.node]->registration().traits.stateful;
      if (settings.preserve_all_tensors || has_effects) keep(unit.outputs);
    }
  }

  void prepare_steps() {
    for (const int node : plan_.order) {
      if (node >= node_count()) {
        for (auto& step : partitions_[node - node_count()]) plan_.steps.push_back(std::move(step));
        continue;
      }
      at(*kernels_[node], [&] { kernels_[node]->prepare(); });
      plan_.steps.push_back(std::move(kernels_[node]));
    }
  }

 private:
  int node_count() const { return static_cast<int>(plan_.graph.nodes.size()); }
  ir::Site site(const ir::Delegate& delegate) { return {plan_.graph, context_.pool, states_[&delegate]}; }

  void keep(const std::vector<int>& tensors) {
    for (const int index : tensors) {
      if (plan_.tensors[index].storage == Storage::kNone) plan_.tensors[index].storage = Storage::kPersistent;
    }
  }

  void at(const PlanStep& step, FunctionRef<void()> work) const {
    try {
      work();
    } catch (const Error&) {
      rethrow_at(step, plan_.graph.index);
    }
  }

  void infer_with_kernel(ir::Node& node, const Registration& registration) {
    auto step = std::make_unique<KernelStep>(Node(context_, plan_.graph.index, node.index, *node.source, plan_.tensors),
                                             registration);
    at(*step, [&] {
      const bool known = step->infer();
      node.folded = is_foldable(*step);
      if (node.folded) {
        fold(*step);
      } else if (known) {
        delegable_[node.index] = true;
        node.lowered = step->lower();
      }
    });
    if (!node.folded) kernels_[node.index] = std::move(step);
  }

  void infer_unknown(const ir::Node& node) {
    const model::Operator& op = *node.source;
    delegable_[node.index] = std::ranges::none_of(op.inputs, [&](int input) {
      return input != model::kAbsent && plan_.tensors[input].storage == Storage::kDynamic;
    });
    for (const auto& delegate : context_.settings.delegates) {
      const auto shapes = delegate->infer(site(*delegate), node.index);
      if (!shapes) continue;
      FL_CHECK(shapes->size() == op.outputs.size(), "delegate ", delegate->name(), " gave ", shapes->size(),
               " shapes for the ", op.outputs.size(), " outputs of node ", node.index, " (", op.name, ")");
      for (size_t i = 0; i < op.outputs.size(); ++i) {
        Tensor& output = plan_.tensors[op.outputs[i]];
        output.shape = (*shapes)[i];
        output.bytes = byte_size(output.type, output.shape);
      }
      return;
    }
  }

  // Which of the units the delegate claims.
  std::vector<bool> ask(ir::Delegate& delegate) {
    std::vector<int> candidates;
    for (const Unit& unit : units_) {
      if (unit.node >= node_count()) continue;
      if (delegable_[unit.node]) {
        candidates.push_back(unit.node);
      } else {
        plan_.refusals[unit.node].push_back({delegate.name(), "its shapes are known only during invoke"});
      }
    }
    std::vector<bool> claimed(units_.size());
    if (candidates.empty()) return claimed;
    std::ranges::sort(candidates);
    std::vector<std::string> reasons = delegate.claim(site(delegate), candidates);
    FL_CHECK(reasons.size() == candidates.size(), "delegate ", delegate.name(), " answered for ", reasons.size(),
             " of ", candidates.size(), " nodes");
    std::vector<bool> wanted(plan_.graph.nodes.size());
    for (size_t i = 0; i < candidates.size(); ++i) {
      wanted[candidates[i]] = reasons[i].empty();
      if (!reasons[i].empty()) plan_.refusals[candidates[i]].push_back({delegate.name(), std::move(reasons[i])});
    }
    for (size_t i = 0; i < units_.size(); ++i) claimed[i] = units_[i].node < node_count() && wanted[units_[i].node];
    return claimed;
  }

  ir::Partition with_every_output(ir::Partition partition) const {
    partition.outputs.clear();
    for (const int node : partition.nodes) {
      const std::vector<int>& outputs = plan_.graph.nodes[node].source->outputs;
      partition.outputs.insert(partition.outputs.end(), outputs.begin(), outputs.end());
    }
    std::ranges::sort(partition.outputs);
    return partition;
  }

  // The DELEGATE node for a subset, or nothing if the delegate fails to compile it.
  std::optional<Unit> replace(ir::Delegate& delegate, const Subset& subset) {
    const ir::Partition plain = partition_of(units_, subset, reads_);
    ir::Partition partition = context_.settings.preserve_all_tensors ? with_every_output(plain) : plain;
    const int index = node_count() + static_cast<int>(plan_.delegate_nodes.size());
    if (plan_.stage == PlanStage::kRunnable) {
      try {
        std::vector<std::unique_ptr<DelegateStep>> steps;
        const auto add_step = [&](const ir::Partition& part) {
          steps.push_back(std::make_unique<DelegateStep>(context_, index, delegate.name(), part, plan_.tensors,
                                                         delegate.compile(site(delegate), part)));
        };
        add_step(partition);
        // Preserved tensors prevent fusions, which round differently. The usual form runs last, and gives the answer.
        if (partition.outputs != plain.outputs && !delegate.is_plugin()) add_step(plain);
        partitions_.push_back(std::move(steps));
      } catch (const Error& error) {
        for (const int node : partition.nodes) {
          plan_.refusals[node].push_back({delegate.name(), text("its partition failed to compile: ", error.what())});
        }
        return std::nullopt;
      }
    }
    for (const int node : partition.nodes) plan_.replaced_by_node[node] = index;
    Unit unit = merged_unit(index, units_, subset, partition);
    if (delegate.is_plugin()) keep(partition.outputs);
    plan_.delegate_nodes.push_back({delegate.name(), std::move(partition)});
    return unit;
  }

  Context& context_;
  Plan& plan_;
  DelegateStates& states_;
  std::vector<std::unique_ptr<KernelStep>> kernels_;                    // by node
  std::vector<bool> delegable_;                                         // by node
  std::vector<std::vector<std::unique_ptr<DelegateStep>>> partitions_;  // the steps of each
  std::vector<Unit> units_;                                             // in running order
  std::vector<int> reads_;                                              // by tensor
};

}  // namespace

std::unique_ptr<Plan> build_plan(Context& context, int subgraph, const PlanRequest& request, PlanStage stage,
                                 DelegateStates& states) {
  std::unique_ptr<Plan> plan = stored_plan(context, subgraph);
  if (stage == PlanStage::kStored) return plan;
  plan->stage = stage;
  plan->input_shapes = request.input_shapes;
  const Settings& settings = context.settings;
  // Early where no delegate can help, since an unknown operator's stored shapes may trip the nodes after it.
  if (settings.delegates.empty()) refuse_unsupported(context, *plan);

  Planner planner(context, *plan, states);
  try {
    classify_tensors(*plan, request);
    planner.infer_shapes(request.handed_over);
  } catch (const Error&) {
    // The stored shapes may be invalid, and the user may still resize.
    if (stage == PlanStage::kClaimed) return stored_plan(context, subgraph);
    throw;
  }
  for (const auto& delegate : settings.delegates) planner.apply(*delegate);
  if (stage == PlanStage::kRunnable) {
    refuse_unsupported(context, *plan);
    for (const auto& delegate : settings.default_delegates) planner.apply(*delegate);
  }
  planner.record_order();
  if (stage == PlanStage::kRunnable) {
    planner.keep_readable_tensors();
    planner.prepare_steps();
    assign_memory(*plan);
  }
  return plan;
}

}  // namespace fastlite
