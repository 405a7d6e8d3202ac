// An interpreter's state, shapes and inputs as plain Python values, for get_state, clone and pickle.
#include <map>
#include <utility>

#include "bindings/arguments.h"
#include "bindings/engine.h"
#include "bindings/lowered.h"

namespace fastlite::bindings {
namespace {

constexpr std::string_view kVariablePrefix = "tensor:";

// The variable tensors, by their keys in a state.
std::map<std::string, std::pair<Subgraph*, int>> variables(Engine& engine) {
  std::map<std::string, std::pair<Subgraph*, int>> found;
  for (const auto& graph : engine.core().context().subgraphs) {
    for (const Tensor& tensor : graph->plan().tensors) {
      if (!tensor.source->is_variable || !has_array_form(tensor.type)) continue;
      found[text(kVariablePrefix, graph->index(), ":", tensor.index)] = {graph.get(), tensor.index};
    }
  }
  return found;
}

// Slots are named by the model, in any bytes, and their keys must come back unchanged.
py::object slot_key(const std::string& name) {
  return checked(PyUnicode_DecodeUTF8(name.data(), static_cast<Py_ssize_t>(name.size()), "surrogateescape"));
}

std::string slot_name(py::handle key) {
  if (!PyUnicode_Check(key.ptr())) throw py::type_error("The keys of a state are strings");
  return py::bytes(checked(PyUnicode_AsEncodedString(key.ptr(), "utf-8", "surrogateescape")));
}

py::dict get_state(Engine& engine) {
  py::dict state;
  for (const auto& [key, place] : variables(engine)) {
    const Tensor& tensor = place.first->tensor(place.second);
    if (tensor.owner) state[key.c_str()] = copy_array(tensor);
  }
  for (const State::Slot& slot : engine.core().context().state.slots()) {
    if (slot.assigned) state[slot_key(slot.name)] = copy_array(slot.value);
  }
  return state;
}

void reset_variables(Engine& engine) {
  engine.state_changed();
  for (const auto& graph : engine.core().context().subgraphs) graph->reset_variables();
}

void reset_state(Engine& engine) {
  reset_variables(engine);
  engine.core().context().state.reset();
}

// NumPy shows bfloat16 and the narrow types as other integers, so the types that the model assigns go first.
DType slot_type(const model::Model& model, const Array& value) {
  const DType plain = value.type();
  DType found = plain;
  for (const model::Subgraph& graph : model.subgraphs) {
    for (const model::Operator& op : graph.operators) {
      if (op.name != "ASSIGN_VARIABLE" || op.inputs.size() != 2 || op.inputs[1] == model::kAbsent) continue;
      const DType type = graph.tensors[op.inputs[1]].type;
      if (type == plain) return plain;
      if (value.holds(type)) found = type;
    }
  }
  return found;
}

void assign_state(Engine& engine, const py::dict& state) {
  reset_state(engine);
  const auto known = variables(engine);
  State& slots = engine.core().context().state;
  for (const auto& [key, value] : state) {
    const std::string name = slot_name(key);
    const Array array(value);
    if (const auto variable = known.find(name); variable != known.end()) {
      engine.set(*variable->second.first, variable->second.second, array);
    } else if (name.starts_with(kVariablePrefix)) {
      reject("The state has '", name, "', which is not one of this model's variable tensors");
    } else {
      Tensor& stored = slots.slot(name).write(slot_type(engine.core().model(), array));
      stored.resize(array.shape());
      array.copy_to(stored);
    }
  }
}

// All or nothing.
void set_state(Engine& engine, const py::dict& state) {
  // Allocating later would reset the variable tensors.
  for (const auto& [key, place] : variables(engine)) {
    if (state.contains(key)) engine.allocate(*place.first);
  }
  const py::dict before = get_state(engine);
  for (const auto& [key, value] : state) {
    if (!before.contains(key)) continue;
    const Array given(value);
    const Array current(before[key]);
    if (given.type() != current.type()) {
      reject("The state's '", slot_name(key), "' has type ", given.type(), ", but the model's has ", current.type());
    }
  }
  try {
    assign_state(engine, state);
  } catch (const std::exception&) {
    assign_state(engine, before);
    throw;
  }
}

// ([(input shapes, input values or None if unallocated) for each subgraph], state)
py::tuple snapshot(py::handle interpreter) {
  const Access engine(interpreter);
  std::vector<bool> callable(engine->core().model().subgraphs.size());
  callable[0] = true;
  for (const model::Signature& signature : engine->core().model().signatures) callable[signature.subgraph] = true;
  py::list graphs;
  for (const auto& graph : engine->core().context().subgraphs) {
    py::dict shapes;
    py::dict values;
    for (const int index : graph->source().inputs) {
      const Tensor& input = graph->tensor(index);
      // The other subgraphs get their inputs from the nodes that call them.
      if (!callable[graph->index()] || input.constant) continue;
      shapes[py::int_(index)] = int_tuple(graph->shape(index));
      if (graph->allocated() && has_array_form(input.type)) values[py::int_(index)] = copy_array(input);
    }
    graphs.append(
        py::make_tuple(shapes, callable[graph->index()] && graph->allocated() ? py::object(values) : py::none()));
  }
  return py::make_tuple(graphs, get_state(*engine));
}

void restore(py::handle interpreter, const py::tuple& saved) {
  const Access engine(interpreter);
  int64_t position = 0;
  for (const py::handle entry : saved[0]) {
    Subgraph& graph = engine->subgraph(position++);
    for (const auto& [index, shape] : py::dict(entry[py::int_(0)])) {
      engine->resize(graph, to_index(index.ptr()), to_shape(shape), false);
    }
    const py::object values = entry[py::int_(1)];
    if (values.is_none()) continue;
    engine->allocate(graph);
    for (const auto& [index, value] : py::dict(values)) engine->set(graph, to_index(index.ptr()), Array(value));
  }
  set_state(*engine, saved[1]);
}

}  // namespace

void bind_state(py::module_& module) {
  module.def("get_state", [](py::handle interpreter) { return get_state(*Access(interpreter)); });
  module.def("set_state",
             [](py::handle interpreter, const py::dict& state) { set_state(*Access(interpreter), state); });
  module.def("reset_state", [](py::handle interpreter) { reset_state(*Access(interpreter)); });
  module.def("reset_variables", [](py::handle interpreter) { reset_variables(*Access(interpreter)); });
  module.def("snapshot", snapshot);
  module.def("restore", restore);
}

}  // namespace fastlite::bindings
