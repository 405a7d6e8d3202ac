#include <utility>

#include "runtime/engine.h"

namespace fastlite::runtime {
namespace {

constexpr std::string_view kVariablePrefix = "tensor:";

void for_each_variable(Context& context, FunctionRef<void(const std::string& key, Subgraph&, Tensor&)> visit) {
  for (const auto& graph : context.subgraphs) {
    for (int index = 0; index < std::ssize(graph->source().tensors); ++index) {
      Tensor& tensor = graph->tensor(index);
      if (!tensor.source->is_variable || !has_array_form(tensor.type)) continue;
      visit(text(kVariablePrefix, graph->index(), ":", index), *graph, tensor);
    }
  }
}

// An array shows bfloat16 and the narrow types as other integers, so the types that the model assigns go first.
DType slot_type(const model::Model& model, const Value& value) {
  int code = 0;
  while (code < kDTypeCount && !value.holds(static_cast<DType>(code))) ++code;
  if (code == kDTypeCount) reject("No tensor holds values of type ", value.type_name());
  auto found = static_cast<DType>(code);
  for (const model::Subgraph& graph : model.subgraphs) {
    for (const model::Operator& op : graph.operators) {
      if (op.name != "ASSIGN_VARIABLE" || op.inputs.size() != 2 || op.inputs[1] == model::kAbsent) continue;
      const DType type = graph.tensors[op.inputs[1]].type;
      if (type == static_cast<DType>(code)) return type;
      if (value.holds(type)) found = type;
    }
  }
  return found;
}

}  // namespace

std::map<std::string, Tensor*> Engine::state() {
  std::map<std::string, Tensor*> state;
  for_each_variable(context(), [&](const std::string& key, Subgraph& /*graph*/, Tensor& variable) {
    if (variable.owner) state[key] = &variable;
  });
  for (State::Slot& slot : context().state.slots()) {
    if (slot.assigned) state[slot.name] = &slot.value;
  }
  return state;
}

void Engine::reset_state(bool only_variable_tensors) {
  obstacle_ = kStateChanged;
  for (const auto& graph : context().subgraphs) graph->reset_variables();
  if (!only_variable_tensors) context().state.reset();
}

void Engine::set_state(const std::map<std::string, const Value*>& values) {
  // Allocating later would reset the variable tensors.
  for_each_variable(context(), [&](const std::string& key, Subgraph& graph, Tensor& /*variable*/) {
    if (values.contains(key)) allocate(graph);
  });
  std::map<std::string, Tensor*> present = state();
  std::map<std::string, Tensor> checked;
  for (const auto& [key, value] : values) {
    const Tensor* old = present[key];
    Tensor& copy = checked[key];
    copy.type = old != nullptr ? old->type : slot_type(model(), *value);
    if (!value->holds(copy.type)) {
      reject("The state's '", key, "' has type ", value->type_name(), ", but the model's has ", copy.type);
    }
    if (key.starts_with(kVariablePrefix)) {
      if (old == nullptr) reject("The state has '", key, "', which is not one of this model's variable tensors");
      check_shape(*old, old->shape, *value);
    }
    copy.resize(value->shape());
    value->copy_to(copy);
  }
  reset_state(false);
  for (const auto& [key, copy] : checked) {
    (key.starts_with(kVariablePrefix) ? *present[key] : context().state.slot(key).write(copy.type)).assign(copy);
  }
}

}  // namespace fastlite::runtime
