// What the benchmark needs: the time of each step, and the work of each node.
#include "bindings/holder.h"

namespace fastlite::bindings {
namespace {

py::list profile(py::handle interpreter, const py::function& call) {
  Profiler profiler;
  {
    const Access engine(interpreter);
    Profiler*& installed = engine->context().profiler;
    if (installed != nullptr) reject("The interpreter is already being profiled");
    installed = &profiler;
  }
  // The interpreter is not held meanwhile, since `call` uses it.
  const auto result = py::reinterpret_steal<py::object>(PyObject_CallNoArgs(call.ptr()));
  {
    const py::error_scope pending;
    Access(interpreter)->context().profiler = nullptr;
  }
  if (!result) throw py::error_already_set();

  py::list events;
  for (const Profiler::Event& event : profiler.take_events()) {
    events.append(py::make_tuple(decode(event.name), decode(event.backend), event.subgraph, int_tuple(event.nodes),
                                 event.depth, event.start_ns, event.duration_ns));
  }
  return events;
}

py::list multiply_adds(py::handle interpreter, int64_t subgraph) {
  const Access engine(interpreter);
  const Subgraph& graph = engine->subgraph(subgraph);
  py::list counts;
  for (const ir::Node& node : graph.plan().graph.nodes) {
    int64_t count = 0;
    for (const ir::Op& op : node.ops()) count += ir::multiply_adds(op);
    counts.append(count);
  }
  return counts;
}

}  // namespace

void bind_profile(py::module_& module) {
  module.def("profile", profile);
  module.def("multiply_adds", multiply_adds);
}

}  // namespace fastlite::bindings
