// What converters make of a recurrent layer's sequences, in the body of a WHILE.
#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>
#include <variant>

#include "rewrite/match.h"
#include "rewrite/passes.h"
#include "steps/look_ahead.h"

namespace fastlite::rewrite {
namespace {

// Whether a loop would take `after` as the next value of `before`.
bool is_carried(const Graph& graph, const Tensor& before, const Tensor& after) {
  const model::Subgraph& body = graph.source().source();
  const size_t position = std::ranges::find(body.inputs, before.index) - body.inputs.begin();
  return position < std::min(body.inputs.size(), body.outputs.size()) && body.outputs[position] == after.index;
}

// The builtin operator of a stage that only its kernel can run, if it has that name, three inputs and one output.
const model::Operator* unlowered(const Stage* stage, std::string_view name) {
  const auto* op = stage != nullptr ? std::get_if<const model::Operator*>(&stage->work) : nullptr;
  const bool matches = op != nullptr && !(*op)->is_custom && (*op)->name == name && stage->outputs.size() == 1 &&
                       stage->inputs.size() == 3 && std::ranges::count(stage->inputs, nullptr) == 0;
  return matches ? *op : nullptr;
}

bool is_item_of(const Tensor& item, const Tensor& list) {
  if (list.shape.rank() == 0 || element_bits(list.type) < 8 || !same_encoding(item, list)) return false;
  Shape one = list.shape;
  one.set(0, 1);
  return item.shape == one && list.shape[0] > 0;
}

Stage* update_list(Graph& graph, Stage& join) {
  const model::Operator* op = unlowered(&join, "CONCATENATION");
  if (op == nullptr || op->options.integer("axis") != 0 || op->options.integer("fused_activation_function") != 0) {
    return nullptr;
  }
  Stage* head = graph.writer(join.input(0));
  Stage* tail = graph.writer(join.input(2));
  for (const Stage* slice : {head, tail}) {
    if (unlowered(slice, "SLICE") == nullptr || graph.only_reader(slice->output()) != &join) return nullptr;
  }
  const Tensor& list = head->input();
  const Tensor* counter = leading_scalar(graph, head->input(2), -1);
  const Tensor* next = leading_scalar(graph, tail->input(1), 0);
  if (&tail->input() != &list || !is_all(head->input(1), 0) || !is_all(tail->input(2), -1) || counter == nullptr ||
      next == nullptr || !increments(graph.writer(*next), *counter) || !is_item_of(join.input(1), list) ||
      !same_encoding(list, join.output()) || !is_carried(graph, list, join.output()) ||
      !graph.readers(join.output()).empty()) {
    return nullptr;
  }
  const ir::Op update{ir::UpdateSlice{.clamps = false}, {&list, &join.input(1), counter}, join.outputs};
  return &graph.replace({head, tail, &join}, Stage(update));
}

void multiply_ahead(Graph& graph, Stage& product) {
  if (product.as<ir::FullyConnected>() == nullptr) return;
  const Tensor& rows = product.input();
  const Tensor& item = unshaped(graph, rows);
  const Stage* gather = graph.writer(item);
  const auto* picks = as<ir::Gather>(gather);
  if (picks == nullptr || picks->axis != 0 || picks->batch_dims != 0) return;
  const Tensor& sequence = gather->input();
  const Tensor& counter = gather->input(1);
  const auto counts = [&](const Stage* stage) {
    return increments(stage, counter) && is_carried(graph, counter, stage->output());
  };
  if (counter.elements() != 1 || !is_carried(graph, sequence, sequence) ||
      std::ranges::none_of(graph.readers(counter), counts) || !steps::can_look_ahead(product.op(), sequence)) {
    return;
  }
  Tensors inputs = product.inputs;
  inputs[0] = &sequence;
  inputs.push_back(&counter);
  const auto build = [op = product.op(), &sequence, &counter](const steps::Setup& setup) {
    return steps::compile_look_ahead(op, sequence, counter.type, setup);
  };
  Stage ahead(std::move(inputs), product.outputs, build);
  ahead.name = product.name + " ahead";
  Stage& replaced = graph.replace({&product}, std::move(ahead));
  graph.absorb_if_unread(rows, replaced);
  graph.absorb_if_unread(item, replaced);
}

}  // namespace

std::vector<const Stage*> update_lists_in_place(Graph& graph) {
  std::vector<const Stage*> updates;
  graph.visit([&](Stage& stage) {
    if (const Stage* update = update_list(graph, stage)) updates.push_back(update);
  });
  return updates;
}

void multiply_sequences_ahead(Graph& graph) {
  graph.visit([&](Stage& stage) { multiply_ahead(graph, stage); });
}

}  // namespace fastlite::rewrite
