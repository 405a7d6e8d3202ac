#include <algorithm>

#include "bindings/holder.h"

namespace fastlite::bindings {
namespace {

size_t find_name(const model::Signature::NamedTensors& tensors, std::string_view name) {
  return std::ranges::find(tensors, name, [](const auto& entry) { return entry.first; }) - tensors.begin();
}

std::string input_names(const model::Subgraph& graph) {
  std::string names;
  for (const int index : graph.inputs) names += text(names.empty() ? "'" : ", '", graph.tensors[index].name, "'");
  return names;
}

// The position of the main subgraph's input with that name, in a signature or as a tensor.
size_t input_position(const model::Model& model, std::string_view name) {
  const model::Subgraph& graph = model.subgraphs[0];
  auto found = graph.inputs.end();
  for (const model::Signature& signature : model.signatures) {
    const size_t entry = signature.subgraph == 0 ? find_name(signature.inputs, name) : signature.inputs.size();
    if (entry < signature.inputs.size()) found = std::ranges::find(graph.inputs, signature.inputs[entry].second);
  }
  if (found == graph.inputs.end()) {
    found = std::ranges::find(graph.inputs, name, [&](int index) { return graph.tensors[index].name; });
  }
  if (found == graph.inputs.end()) reject("The model has no input named '", name, "'; it has ", input_names(graph));
  return found - graph.inputs.begin();
}

}  // namespace

py::object run(PyObject* interpreter, const Call& call) {
  const Access engine(holder_unchecked(interpreter));
  Subgraph& graph = engine->subgraph();
  const model::Subgraph& source = graph.source();
  const auto given = static_cast<size_t>(call.positional + call.named());
  if (given != source.inputs.size()) {
    reject("The model takes ", source.inputs.size(), " inputs (", input_names(source), "), but got ", given);
  }
  Feeds feeds(given);
  for (Py_ssize_t i = 0; i < static_cast<Py_ssize_t>(given); ++i) {
    const size_t position =
        i < call.positional
            ? i
            : input_position(engine->model(), to_utf8(PyTuple_GET_ITEM(call.names, i - call.positional)));
    const int index = source.inputs[position];
    if (feeds.all()[position].value != nullptr)
      reject("Input ", runtime::describe(graph.tensor(index)), " was given twice");
    feeds.set(position, index, call.values[i]);
  }
  engine->run(feeds.all());
  py::list outputs(source.outputs.size());
  for (size_t i = 0; i < source.outputs.size(); ++i) {
    PyList_SET_ITEM(outputs.ptr(), i, tensor_value(engine->get(graph, source.outputs[i])).release().ptr());
  }
  return outputs;
}

py::object call_signature(PyObject* bound, const Call& call) {
  const Access engine(holder_unchecked(PyTuple_GET_ITEM(bound, 0)));
  const model::Signature& signature = engine->model().signatures.at(to_index(PyTuple_GET_ITEM(bound, 1)));
  if (call.positional > 0) throw py::type_error("A signature runner takes its inputs by name");
  const auto given = static_cast<size_t>(call.named());
  if (given != signature.inputs.size()) {
    reject("Invalid number of inputs provided for running a SignatureDef, expected ", signature.inputs.size(),
           " vs provided ", given);
  }
  Feeds feeds(given);
  for (size_t i = 0; i < given; ++i) {
    const std::string_view name = to_utf8(PyTuple_GET_ITEM(call.names, i));
    const size_t entry = find_name(signature.inputs, name);
    if (entry == signature.inputs.size()) reject("Invalid Input name (", name, ") for SignatureDef");
    feeds.set(i, signature.inputs[entry].second, call.values[i]);
  }
  Subgraph& graph = engine->subgraph(signature.subgraph);
  Engine::Blocks blocks = engine->call(graph, feeds.all());
  py::dict values;
  for (const auto& [name, index] : py::reinterpret_borrow<py::dict>(PyTuple_GET_ITEM(bound, 2))) {
    const Tensor& output = Engine::tensor(graph, to_index(index.ptr()));
    auto block = blocks.extract(output.index);
    values[name] = block ? view_array(output.type, output.shape, std::move(block.mapped()), true)
                         : tensor_value(engine->get(graph, output.index));
  }
  return values;
}

}  // namespace fastlite::bindings
