#include "core/plan.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "core/allocator.h"
#include "core/dataflow.h"
#include "core/errors.h"
#include "core/inference.h"
#include "core/partition.h"
#include "core/subgraph.h"
#include "core/unsupported.h"
#include "rewrite/passes.h"

namespace fastlite {
namespace {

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

  void infer_shapes() {
    for (const int index : plan_.graph.source().order) {
      ir::Node& node = plan_.graph.nodes[index];
      if (const Registration* registration = context_.find_kernel(*node.source)) {
        kernels_[index] = infer_node(context_, plan_, node, *registration);
        delegable_[index] = kernels_[index]->knows_shapes();
      } else {
        infer_unknown(node);
      }
      if (!node.folded) add_unit(node);
    }
    update_lists_in_place();
    for (const Unit& unit : units_) {
      for (const int input : unit.inputs) ++reads_[input];
    }
    for (const Tensor& tensor : plan_.tensors) {
      if (tensor.storage == Storage::kPersistent) ++reads_[tensor.index];
    }
  }

  void apply(ir::Delegate& delegate) {
    const std::vector<bool> claimed = ask(delegate);
    leave_decompositions_to(delegate, claimed);
    if (std::ranges::find(claimed, true) == claimed.end()) return;
    std::vector<Unit> merged;
    std::vector<Subset> subsets = split_into_subsets(units_, claimed, plan_.tensors.size());
    // A plug-in gets the partitions that LiteRT would give it.
    if (!delegate.is_plugin()) subsets = postpone_claimed(units_, std::move(subsets), plan_.tensors.size());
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
      const KernelStep* step = unit.node < node_count() ? kernels_[unit.node].get() : nullptr;
      const bool has_effects = step != nullptr && step->registration().traits.stateful;
      if (settings.preserve_all_tensors || has_effects) keep(unit.outputs);
    }
  }

  void make_schedule() {
    std::vector<schedule::Call> calls;
    std::vector<int> nodes;
    for (const Unit& unit : units_) {
      if (unit.node < node_count()) {
        calls.push_back(builtin_call(unit.node));
      } else {
        std::ranges::move(partitions_[unit.node - node_count()], std::back_inserter(calls));
      }
      nodes.resize(calls.size(), unit.node);
    }
    assign_memory(plan_, std::move(calls), std::move(nodes), find_residents(units_));
  }

 private:
  int node_count() const { return static_cast<int>(plan_.graph.nodes.size()); }
  ir::Site site(const ir::Delegate& delegate) { return {plan_.graph, context_.pool, states_[&delegate]}; }

  void keep(const std::vector<int>& tensors) {
    for (const int index : tensors) {
      if (plan_.tensors[index].storage == Storage::kNone) plan_.tensors[index].storage = Storage::kPersistent;
    }
  }

  ir::Tensors tensors_at(const std::vector<int>& indices) const {
    ir::Tensors tensors;
    for (const int index : indices) tensors.push_back(&plan_.tensors[index]);
    return tensors;
  }

  void add_unit(const ir::Node& node) {
    const KernelStep* step = kernels_[node.index].get();
    std::optional<int32_t> variable;
    bool has_effects = step == nullptr || (step->registration().traits.stateful && !node.expansion);
    if (step != nullptr && step->knows_shapes()) {
      if (const std::optional<int32_t> handle = step->kernel().handle()) {
        handles_[step->outputs()[0]] = *handle;
        has_effects = false;
      } else if (step->registration().traits.accesses_variable && handles_.contains(step->inputs()[0])) {
        variable = handles_[step->inputs()[0]];
        has_effects = false;
      }
    }
    units_.push_back(unit_of(plan_.graph.source(), node.index, has_effects || context_.settings.keep_node_order));
    units_.back().variable = variable;
  }

  // This rewrite comes before delegation, because no delegate is offered the dynamic nodes that it removes.
  void update_lists_in_place() {
    const auto is_dynamic = [this](int index) { return plan_.tensors[index].storage == Storage::kDynamic; };
    ir::Partition whole{{}, {}, plan_.graph.source().outputs};
    if (context_.settings.preserve_all_tensors || std::ranges::none_of(whole.outputs, is_dynamic)) return;
    for (const Unit& unit : units_) whole.nodes.push_back(unit.node);
    rewrite::Graph graph(plan_.graph, whole);
    for (const rewrite::Stage* update : rewrite::update_lists_in_place(graph)) {
      const auto is_static = [&](const ir::Tensor* input) { return input->index >= 0 && !is_dynamic(input->index); };
      if (std::ranges::all_of(update->inputs, is_static)) adopt(*update);
    }
  }

  // The node that writes the update's result takes it as its lowered form, and the others no longer run.
  void adopt(const rewrite::Stage& update) {
    for (const int node : update.nodes) {
      const auto unit = std::ranges::find(units_, node, &Unit::node);
      Tensor& output = plan_.tensors[unit->outputs[0]];
      kernels_[node] = nullptr;
      if (&output != &update.output()) {
        output.storage = Storage::kNone;
        plan_.refusals[node].push_back({"", "it does not run, since its list is updated in place"});
        units_.erase(unit);
        continue;
      }
      output.storage = Storage::kPersistent;
      output.shape = update.input().shape;
      output.bytes = bytes_of(output);
      plan_.graph.nodes[node].lowered = update.op();
      unit->inputs.clear();
      for (const ir::Tensor* input : update.inputs) unit->inputs.push_back(input->index);
    }
  }

  // A composite is not expanded once a delegate that declined it has taken part of its decomposition.
  void leave_decompositions_to(const ir::Delegate& delegate, const std::vector<bool>& claimed) {
    const auto has_its_nodes = [&](int subgraph) {
      const std::vector<DelegateNode>& nodes = context_.subgraph(subgraph).plan().delegate_nodes;
      return std::ranges::find(nodes, delegate.name(), &DelegateNode::delegate) != nodes.end();
    };
    for (size_t i = 0; i < units_.size(); ++i) {
      if (claimed[i] || units_[i].node >= node_count()) continue;
      std::shared_ptr<const ir::Expansion>& expansion = plan_.graph.nodes[units_[i].node].expansion;
      if (expansion && std::ranges::any_of(expansion->subgraphs, has_its_nodes)) expansion = nullptr;
    }
  }

  schedule::Call builtin_call(int index) {
    const ir::Node& node = plan_.graph.nodes[index];
    schedule::Call call{{}, {}, nullptr, {}, std::string(node.source->name), "builtin", {index}};
    std::unique_ptr<KernelStep> step = std::move(kernels_[index]);
    if (!step) {
      const ir::Op& update = node.ops()[0];
      call.inputs = update.inputs;
      call.outputs = update.outputs;
      call.step = steps::compile(update, {});
      return call;
    }
    try {
      step->prepare();
    } catch (const Error&) {
      rethrow_at(plan_, index);
    }
    // A variable tensor may change while a view of it lives.
    if (step->registration().traits.view && step->knows_shapes() && !step->inputs()[0]->source->is_variable &&
        step->inputs()[0]->bytes == step->outputs()[0]->bytes) {
      call.copy = {schedule::Copy::Kind::kCut, {0}};
    }
    call.inputs.assign(step->inputs().begin(), step->inputs().end());
    call.outputs.assign(step->outputs().begin(), step->outputs().end());
    call.step = std::move(step);
    return call;
  }

  // Preserved tensors prevent fusions, which round differently. The usual form then runs last, and gives the answer.
  std::vector<schedule::Call> delegate_calls(ir::Delegate& delegate, const ir::Partition& shown,
                                             const ir::Partition& plain) {
    const auto compile = [&](const ir::Partition& partition) {
      return schedule::Call{tensors_at(partition.inputs),
                            tensors_at(partition.outputs),
                            delegate.compile(site(delegate), partition),
                            {},
                            "DELEGATE",
                            delegate.name(),
                            partition.nodes};
    };
    std::vector<schedule::Call> calls;
    calls.push_back(compile(shown));
    if (!context_.settings.preserve_all_tensors || delegate.is_plugin()) return calls;
    schedule::Call usual = compile(plain);
    // Only a composite's kernel fills the tensors of its decomposition.
    for (const int node : plain.nodes) {
      if (plan_.graph.nodes[node].expansion) calls.push_back(builtin_call(node));
    }
    if (calls.size() > 1 || shown.outputs != plain.outputs) calls.push_back(std::move(usual));
    return calls;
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
      // A plug-in goes by the file's operator, whose shapes a list's update leaves unknown.
      if (delegable_[unit.node] || (plan_.graph.nodes[unit.node].lowered && !delegate.is_plugin())) {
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
        partitions_.push_back(delegate_calls(delegate, partition, plain));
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
  std::vector<std::unique_ptr<KernelStep>> kernels_;     // by node
  std::vector<bool> delegable_;                          // by node
  std::map<const Tensor*, int32_t> handles_;             // of resource variables
  std::vector<std::vector<schedule::Call>> partitions_;  // the calls of each
  std::vector<Unit> units_;                              // in running order
  std::vector<int> reads_;                               // by tensor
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
    planner.infer_shapes();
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
    planner.make_schedule();
  }
  return plan;
}

}  // namespace fastlite
