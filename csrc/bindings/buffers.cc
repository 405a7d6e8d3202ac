// What CompiledModel needs.
#include <vector>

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
  const size_t count = inputs.size() + outputs.size();
  std::vector<Array> arrays(count);
  std::vector<runtime::Feed> feeds(count);
  for (size_t i = 0; i < count; ++i) {
    const bool is_input = i < inputs.size();
    const size_t position = is_input ? i : i - inputs.size();
    arrays[i] = Array((is_input ? sources : targets)[position]);
    feeds[i] = {static_cast<int>(to_index((is_input ? inputs : outputs)[position].ptr())), &arrays[i]};
  }
  const Access engine(interpreter);
  const std::span all(feeds);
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
