// Models exported from channels-first frameworks transpose around every convolution. The operators in between mostly
// work under any order of axes, so giving them the convolutions' order lets the transposes cancel.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "rewrite/match.h"
#include "rewrite/passes.h"
#include "steps/inner_step.h"

namespace fastlite::rewrite {
namespace {

// New axis i is old axis `axes[i]`.
struct Order {
  ir::PerAxis axes{};
  int rank = 0;
  bool operator==(const Order&) const = default;

  Order inverse() const {
    Order result{{}, rank};
    for (int i = 0; i < rank; ++i) result.axes[axes[i]] = i;
    return result;
  }
  ir::PerAxis applied_to(const ir::PerAxis& values) const {
    ir::PerAxis result{};
    for (int i = 0; i < rank; ++i) result[i] = values[axes[i]];
    return result;
  }
  Shape applied_to(const Shape& shape) const {
    const Shape padded = shape.padded_to(rank);
    Shape result;
    for (int i = 0; i < rank; ++i) result.push_back(padded[axes[i]]);
    return result;
  }
  // The bytes that a transpose into this order has to move.
  int64_t cost(const Tensor& tensor) const {
    return keeps_order({axes}, tensor.shape.padded_to(rank)) ? 0 : static_cast<int64_t>(bytes_of(tensor));
  }
};

Order order_of(const Stage& transpose) {
  return {transpose.as<ir::Transpose>()->permutation, transpose.input().shape.rank()};
}

// A reduction without the reduced axes. Its output keeps its order.
bool drops_axes(const Stage& stage) {
  return is<ir::Reduce>(&stage) && stage.output().shape.rank() < stage.input().shape.rank();
}

// Whether the stage works on tensors of that rank, and could under any order of their axes.
bool takes_any_order(const Stage& stage, int rank) {
  const auto movable = [](const Tensor* tensor) {
    return tensor == nullptr || (element_bits(tensor->type) >= 8 && tensor->quantization->scales.size() <= 1);
  };
  if (!std::ranges::all_of(stage.inputs, movable) || !std::ranges::all_of(stage.outputs, movable)) return false;
  if (const auto* reduce = stage.as<ir::Reduce>()) {
    return stage.input().shape.rank() == rank && reduce->kind != ir::Reduce::Kind::kArgMax &&
           reduce->kind != ir::Reduce::Kind::kArgMin;
  }
  if (stage.output().shape.rank() != rank) return false;
  if (const auto* slice = stage.as<ir::Slice>()) return slice->size == stage.output().shape;
  if (const auto* concat = stage.as<ir::Concat>()) return !concat->stacks;
  if (const auto* split = stage.as<ir::Split>()) return !split->unstacks;
  return is<ir::Unary, ir::Binary, ir::Select, ir::Pad>(&stage);
}

ir::Attributes reordered(ir::Attributes attributes, const Order& order) {
  const ir::PerAxis new_axis = order.inverse().axes;
  if (auto* concat = std::get_if<ir::Concat>(&attributes)) concat->axis = new_axis[concat->axis];
  if (auto* split = std::get_if<ir::Split>(&attributes)) split->axis = new_axis[split->axis];
  if (auto* pad = std::get_if<ir::Pad>(&attributes))
    *pad = {pad->kind, order.applied_to(pad->before), order.applied_to(pad->after)};
  if (auto* slice = std::get_if<ir::Slice>(&attributes)) {
    *slice = {order.applied_to(slice->begin), order.applied_to(slice->stride), order.applied_to(slice->size)};
  }
  if (auto* reduce = std::get_if<ir::Reduce>(&attributes)) {
    uint32_t axes = 0;
    for (int i = 0; i < order.rank; ++i) axes |= (reduce->axes >> i & 1U) << new_axis[i];
    reduce->axes = axes;
  }
  return attributes;
}

// Connected stages that take any order, and the computed tensors that they touch.
class Region {
 public:
  Region(Graph& graph, const Tensor& seed) : graph_(graph), rank_(seed.shape.rank()) {
    add_tensor(&seed);
    for (size_t i = 0; i < tensors_.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
      const Tensor& tensor = *tensors_[i];
      if (tensor.shape.rank() != rank_) continue;
      add_stage(graph.writer(tensor));
      for (Stage* reader : graph.readers(tensor)) add_stage(reader);
    }
  }

  const Tensors& tensors() const { return tensors_; }

  // Takes the order that saves the most, if any does.
  bool improve() {
    std::vector<Order> orders;
    const auto consider = [&](const Order& order) {
      if (std::ranges::find(orders, order) == orders.end()) orders.push_back(order);
    };
    for (const Tensor* tensor : tensors_) {
      if (tensor->shape.rank() != rank_) continue;
      if (is<ir::Transpose>(graph_.writer(*tensor))) consider(order_of(*graph_.writer(*tensor)).inverse());
      for (const Stage* reader : graph_.readers(*tensor)) {
        if (is<ir::Transpose>(reader)) consider(order_of(*reader));
      }
    }
    const auto best = std::ranges::max_element(orders, {}, [this](const Order& order) { return saving(order); });
    if (stages_.empty() || best == orders.end() || saving(*best) <= 0) return false;
    reorder(*best);
    return true;
  }

 private:
  void add_tensor(const Tensor* tensor) {
    if (tensor != nullptr && !tensor->constant && known_.insert(tensor).second) tensors_.push_back(tensor);
  }
  void add_stage(Stage* stage) {
    if (stage == nullptr || members_.contains(stage) || !takes_any_order(*stage, rank_)) return;
    members_.insert(stages_.emplace_back(stage));
    for (const Tensor* input : stage->inputs) add_tensor(input);
    if (drops_axes(*stage)) return;
    for (const Tensor* output : stage->outputs) add_tensor(output);
  }

  bool is_made_here(const Tensor& tensor) const {
    return members_.contains(graph_.writer(tensor)) && !drops_axes(*graph_.writer(tensor));
  }
  bool is_needed_outside(const Tensor& tensor) const {
    return graph_.is_output(tensor) || !std::ranges::all_of(graph_.readers(tensor), [this](const Stage* reader) {
             return members_.contains(reader);
           });
  }

  // In bytes moved.
  int64_t saving(const Order& order) const {
    for (const Stage* stage : stages_) {
      if (drops_axes(*stage) && !keeps_order({order.axes}, kept_shape(*stage))) return 0;
    }
    int64_t total = 0;
    for (const Tensor* tensor : tensors_)
      total += is_made_here(*tensor) ? saving_on_exit(*tensor, order) : saving_on_entry(*tensor, order);
    return total;
  }

  int64_t saving_on_entry(const Tensor& tensor, const Order& order) const {
    const Stage* writer = graph_.writer(tensor);
    if (!is<ir::Transpose>(writer) || tensor.shape.rank() != rank_) return -order.cost(tensor);
    const Order before = order_of(*writer);
    const Order both{order.applied_to(before.axes), rank_};
    return (is_needed_outside(tensor) ? 0 : before.cost(writer->input())) - both.cost(writer->input());
  }

  int64_t saving_on_exit(const Tensor& tensor, const Order& order) const {
    int64_t total = 0;
    bool needs_old_order = graph_.is_output(tensor);
    for (const Stage* reader : graph_.readers(tensor)) {
      if (is<ir::Transpose>(reader) && order_of(*reader) == order) {
        total += order.cost(tensor);
      } else if (!is<ir::Transpose>(reader) && !members_.contains(reader)) {
        needs_old_order = true;
      }
    }
    return total - (needs_old_order ? order.cost(tensor) : 0);
  }

  // Rewrites the stages, with transposes all around them that merge with their neighbours.
  void reorder(const Order& order) {
    std::unordered_map<const Tensor*, const Tensor*> moved;
    std::unordered_set<const Tensor*> exits;
    for (const Tensor* tensor : tensors_) {
      if (!is_made_here(*tensor)) continue;
      moved[tensor] = graph_.make_tensor(*tensor, order.applied_to(tensor->shape));
      if (is_needed_outside(*tensor)) exits.insert(tensor);
    }
    for (Stage* stage : stages_) {
      ir::Op op{reordered(stage->op().attributes, order), stage->inputs, stage->outputs};
      for (const Tensor*& input : op.inputs) {
        if (input == nullptr || (input->shape.rank() < rank_ && input->elements() == 1)) continue;
        if (!moved.contains(input)) moved[input] = bring_in(*input, order, *stage);
        input = moved[input];
      }
      if (!drops_axes(*stage)) {
        for (const Tensor*& output : op.outputs) output = moved[output];
      }
      const Tensors old_outputs = stage->outputs;
      const Stage& added = graph_.replace({stage}, Stage(std::move(op)));
      for (const Tensor* output : old_outputs) {
        if (exits.contains(output))
          graph_.add(Stage({ir::Transpose{order.inverse().axes}, {moved[output]}, {output}}), added);
      }
    }
    for (const Tensor* tensor : tensors_) {
      if (exits.contains(tensor)) {
        for (Stage* reader : std::vector(graph_.readers(*tensor))) merge_transposes(graph_, *reader);
      } else if (moved.contains(tensor)) {
        merge_transposes(graph_, *graph_.writer(*moved[tensor]));
      }
    }
  }

  const Tensor* bring_in(const Tensor& tensor, const Order& order, const Stage& reader) {
    if (tensor.constant) return graph_.make_tensor(steps::transposed_constant(tensor, order.axes, rank_));
    const Tensor* source = graph_.reshaped(tensor, tensor.shape.padded_to(rank_), reader);
    const Tensor* result = graph_.make_tensor(tensor, order.applied_to(tensor.shape));
    return &graph_.add(Stage({ir::Transpose{order.axes}, {source}, {result}}), reader).output();
  }

  Graph& graph_;
  int rank_;
  std::vector<Stage*> stages_;
  std::unordered_set<const Stage*> members_;
  Tensors tensors_;
  std::unordered_set<const Tensor*> known_;
};

}  // namespace

void cancel_transposes(Graph& graph) {
  Tensors seeds;
  graph.visit([&](Stage& stage) {
    if (is<ir::Transpose>(&stage) && !stage.input().constant)
      seeds.insert(seeds.end(), {&stage.input(), &stage.output()});
  });
  std::unordered_set<const Tensor*> seen;
  bool changed = false;
  for (const Tensor* seed : seeds) {
    if (seen.contains(seed)) continue;
    Region region(graph, *seed);
    for (const Tensor* tensor : region.tensors()) {
      if (tensor->shape.rank() == seed->shape.rank()) seen.insert(tensor);
    }
    changed = region.improve() || changed;
  }
  if (changed) simplify_layout(graph);
}

}  // namespace fastlite::rewrite
