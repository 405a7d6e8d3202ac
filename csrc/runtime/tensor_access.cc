#include <algorithm>

#include "runtime/engine.h"

namespace fastlite::runtime {
namespace {

// A program that asks for this many intermediates wants them all, and should not pay an invoke for each.
constexpr int kRecoveriesBeforeKeepingAll = 16;

bool owns_memory(const Tensor& tensor) {
  return tensor.storage == Storage::kPersistent || tensor.storage == Storage::kDynamic;
}

bool is_computed(const model::Subgraph& graph, int index) {
  return std::ranges::any_of(graph.operators,
                             [&](const model::Operator& op) { return std::ranges::count(op.outputs, index) > 0; });
}

}  // namespace

void Engine::check_type(const Tensor& tensor, const Value& value) {
  if (value.holds(tensor.type)) return;
  reject("Cannot set tensor: Got value of type ", value.type_name(), " but expected type ", tensor.type, " for ",
         describe(tensor));
}

void Engine::check_shape(const Tensor& tensor, const Shape& shape, const Value& value) {
  if (value.has_shape(shape)) return;
  reject("Cannot set tensor: Dimension mismatch. Got shape ", value.shape(), " but expected ", shape, " for ",
         describe(tensor));
}

void Engine::set(Subgraph& graph, int64_t index, const Value& value) {
  Tensor& target = tensor(graph, index);
  if (target.constant) reject("Cannot set tensor: ", describe(target), " is a constant");
  check_type(target, value);
  const Shape& shape = graph.allocated() ? target.shape : graph.shape(target.index);
  check_shape(target, shape, value);
  if (role(graph, target.index) == Role::kIntermediate && is_computed(graph.source(), target.index)) {
    reject("Cannot set tensor: ", describe(target), " is computed by the model, and is not an input");
  }
  if (!owns_memory(target) || (!graph.allocated() && shape != target.shape)) {
    reject("Cannot set tensor: ", describe(target), " is unallocated. Try calling allocate_tensors() first");
  }
  if (target.storage == Storage::kDynamic && target.type != DType::kString) target.resize(Shape(shape));
  if (role(graph, target.index) != Role::kOutput) last_invoke_.inputs_changed();
  value.copy_to(target);
}

const Tensor& Engine::view(int64_t index, std::shared_ptr<const void>& watch) {
  const Tensor& found = get(subgraph(), index);
  if (!is_viewable(found.type)) {
    reject("NumPy cannot view ", describe(found), " of type ", found.type, "; use get_tensor() and set_tensor()");
  }
  if (found.storage == Storage::kDynamic && found.bytes < byte_size(found.type, found.shape)) {
    reject("The size of ", describe(found), " depends on the data; call invoke() first");
  }
  if (const int position = subgraph().input_position(found.index); position >= 0) watch = last_invoke_.watch(position);
  return found;
}

const Tensor& Engine::get(Subgraph& graph, int64_t index) {
  const Tensor& found = tensor(graph, index);
  if (found.constant) return found;
  const bool always_kept = role(graph, found.index) != Role::kIntermediate || context().settings.preserve_all_tensors;
  if (owns_memory(found) && (always_kept || records_[graph.index()].invoked)) return found;
  if (found.elements() == 0 && found.type != DType::kString && !is_computed(graph.source(), found.index)) return found;
  if (always_kept && !graph.allocated()) {
    reject("Tensor data is null for ", describe(found), ". Run allocate_tensors() first");
  }
  recover(graph, found.index);
  return graph.tensor(static_cast<int>(index));
}

void Engine::recover(Subgraph& graph, int index) {
  Record& record = records_[graph.index()];
  const std::string name = describe(graph.tensor(index));
  if (!is_computed(graph.source(), index)) reject("Tensor data is null: no node computes ", name);
  const std::string_view obstacle =
      record.invoked ? last_invoke_.obstacle(graph) : "no invoke() has computed it since allocation";
  if (!obstacle.empty()) {
    reject("Intermediate ", name, " has no value: ", obstacle,
           ". Pass experimental_preserve_all_tensors=True to keep every tensor of each invoke()");
  }
  host_.log(text("Computing intermediate ", name, " again; it is kept from now on"));

  graph.keep(index);
  if (++record.recoveries == kRecoveriesBeforeKeepingAll) {
    for (const model::Operator& op : graph.source().operators) {
      for (const int output : op.outputs) graph.keep(output);
    }
  }
  // Another plan may round differently, and the caller may have written to the outputs, so they are put back.
  struct Saved {
    int index;
    Shape shape;
    Buffer bytes;
  };
  std::vector<Saved> outputs;
  for (const int output : graph.source().outputs) {
    const Tensor& kept = graph.tensor(output);
    if (owns_memory(kept)) outputs.push_back({output, kept.shape, Buffer(kept.data, kept.bytes)});
  }
  host_.run_long([&] { graph.replan(); });
  plan_changed(graph);
  invoke(graph);
  for (const Saved& saved : outputs) {
    Tensor& output = graph.tensor(saved.index);
    output.resize(saved.shape, saved.bytes.size());
    std::copy_n(saved.bytes.data(), saved.bytes.size(), output.data);
  }
  FL_CHECK(owns_memory(graph.tensor(index)) || graph.tensor(index).constant, "Could not keep ", name);
}

}  // namespace fastlite::runtime
