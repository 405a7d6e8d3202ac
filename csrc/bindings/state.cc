// An interpreter's state, shapes and inputs as plain Python values, for get_state, clone and pickle.
#include <deque>
#include <map>

#include "bindings/holder.h"

namespace fastlite::bindings {
namespace {

// Slots are named by the model, in any bytes, and their keys must come back unchanged.
constexpr const char* kKeyErrors = "surrogateescape";

py::dict get_state(Engine& engine) {
  py::dict state;
  for (const auto& [key, tensor] : engine.state()) {
    state[checked(PyUnicode_DecodeUTF8(key.data(), std::ssize(key), kKeyErrors))] = copy_array(*tensor);
  }
  return state;
}

void set_state(Engine& engine, const py::dict& state) {
  std::deque<Array> arrays;
  std::map<std::string, const runtime::Value*> values;
  for (const auto& [key, value] : state) {
    if (!PyUnicode_Check(key.ptr())) throw py::type_error("The keys of a state are strings");
    values[py::bytes(checked(PyUnicode_AsEncodedString(key.ptr(), "utf-8", kKeyErrors)))] = &arrays.emplace_back(value);
  }
  engine.set_state(values);
}

// ([(input shapes, input values or None if unallocated) for each subgraph], state)
py::tuple snapshot(py::handle interpreter) {
  const Access engine(interpreter);
  std::vector<bool> callable(engine->model().subgraphs.size());
  callable[0] = true;
  for (const model::Signature& signature : engine->model().signatures) callable[signature.subgraph] = true;
  py::list graphs;
  for (const auto& graph : engine->context().subgraphs) {
    py::dict shapes;
    py::dict values;
    for (const int index : graph->source().inputs) {
      const Tensor& input = graph->tensor(index);
      // The other subgraphs get their inputs from the nodes that call them.
      if (!callable[graph->index()] || input.constant) continue;
      shapes[py::int_(index)] = int_tuple(graph->shape(index));
      if (graph->allocated() && runtime::has_array_form(input.type) && engine->reclaim(*graph, index))
        values[py::int_(index)] = copy_array(input);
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
  module.def("reset_state", [](py::handle interpreter, bool only_variable_tensors) {
    Access(interpreter)->reset_state(only_variable_tensors);
  });
  module.def("snapshot", snapshot);
  module.def("restore", restore);
}

}  // namespace fastlite::bindings
