// What CompiledModel needs.
#include <utility>

#include "bindings/holder.h"

namespace fastlite::bindings {
namespace {

py::tuple tensor_layout(py::handle interpreter, int64_t subgraph, int64_t index) {
  const Access engine(interpreter);
  const Tensor& tensor = Engine::tensor(engine->subgraph(subgraph), index);
  const Shape& shape = engine->subgraph(subgraph).shape(tensor.index);
  return py::make_tuple(decode(tensor.source->name), dtype_name(tensor.type), int_tuple(shape),
                        byte_size(tensor.type, shape));
}

py::object lendable_array(py::handle interpreter, int64_t subgraph, int64_t index) {
  const Access engine(interpreter);
  const Tensor& tensor = Engine::tensor(engine->subgraph(subgraph), index);
  const Shape& shape = engine->subgraph(subgraph).shape(tensor.index);
  const size_t bytes = byte_size(tensor.type, shape);
  if (!runtime::has_array_form(tensor.type) || tensor.type == DType::kString) {
    fail("A buffer cannot hold ", runtime::describe(tensor), " of type ", tensor.type, "; use an Interpreter");
  }
  // Integers under 8 bits stay packed.
  const Shape seen = runtime::is_viewable(tensor.type) ? shape : Shape{static_cast<int64_t>(bytes)};
  return view_array(tensor.type, seen, runtime::lendable_block(bytes), true);
}

void run_on_buffers(py::handle interpreter, int64_t subgraph, const py::list& inputs, const py::list& outputs,
                    const py::list& sources, const py::list& targets) {
  if (sources.size() != inputs.size() || targets.size() != outputs.size()) reject("Got the wrong number of buffers");
  static PyObject* const array_attribute = PyUnicode_InternFromString("_array");
  Feeds feeds(inputs.size() + outputs.size());
  size_t position = 0;
  for (const auto& [indices, buffers] : {std::pair(&inputs, &sources), {&outputs, &targets}}) {
    for (size_t i = 0; i < indices->size(); ++i) {
      const py::object array = checked(PyObject_GetAttr((*buffers)[i].ptr(), array_attribute));
      feeds.set(position++, static_cast<int>(to_index((*indices)[i].ptr())), array);
    }
  }
  const Access engine(interpreter);
  const std::span all = feeds.all();
  engine->run_on_buffers(engine->subgraph(subgraph), all.first(inputs.size()), all.subspan(inputs.size()));
}

}  // namespace

void bind_buffers(py::module_& module) {
  module.def("tensor_layout", tensor_layout);
  module.def("lendable_array", lendable_array);
  module.def("run_on_buffers", run_on_buffers);
  module.def("resize", [](py::handle interpreter, int64_t subgraph, int64_t index, py::handle sizes, bool strict) {
    const Shape shape = to_shape(sizes);
    const Access engine(interpreter);
    engine->resize(engine->subgraph(subgraph), index, shape, strict);
  });
}

}  // namespace fastlite::bindings
