#include "bindings/run.h"

#include <algorithm>
#include <vector>

namespace fastlite::bindings {
namespace {

// Stays off the heap for the usual few inputs.
class Feeds {
 public:
  explicit Feeds(size_t count)
      : many_(count > kFew ? count : 0), all_(count > kFew ? many_.data() : few_.data(), count) {}
  Engine::Feed& operator[](size_t i) { return all_[i]; }
  std::span<const Engine::Feed> all() const { return all_; }

 private:
  static constexpr size_t kFew = 4;
  std::array<Engine::Feed, kFew> few_;
  std::vector<Engine::Feed> many_;
  std::span<Engine::Feed> all_;
};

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

// A missing batch axis would often broadcast into a wrong answer, so `run` changes sizes but not ranks.
void check_rank(const Subgraph& graph, const Engine::Feed& feed) {
  const Tensor& input = graph.tensor(feed.index);
  if (feed.value.has_shape(input.shape)) return;
  const Shape given = feed.value.shape();
  const Shape& stored = input.source->shape;
  const bool unranked = stored.rank() == 0 && !input.source->has_rank;
  if (unranked || given.rank() == stored.rank() || given.rank() == graph.shape(feed.index).rank()) return;
  throw ResizeError(text("Got shape ", given, " but expected ", graph.shape(feed.index), " for ", describe(input),
                         given.rank() == stored.rank() + 1 ? "; run_batch() takes one more leading axis" : ""));
}

}  // namespace

py::object run(Holder& holder, const Call& call) {
  const Access engine(holder);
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
            : input_position(engine->core().model(), to_utf8(PyTuple_GET_ITEM(call.names, i - call.positional)));
    const int index = source.inputs[position];
    if (feeds[position].value) reject("Input ", describe(graph.tensor(index)), " was given twice");
    feeds[position] = {index, Array(call.values[i])};
    check_rank(graph, feeds[position]);
  }
  engine->feed(graph, feeds.all());
  engine->invoke(graph);
  py::list outputs(source.outputs.size());
  for (size_t i = 0; i < source.outputs.size(); ++i) {
    PyList_SET_ITEM(outputs.ptr(), i, engine->get(graph, source.outputs[i]).release().ptr());
  }
  return outputs;
}

py::object run_signature(Holder& holder, int64_t signature_index, py::handle outputs, const Call& call) {
  const Access engine(holder);
  const model::Signature& signature = engine->core().model().signatures.at(signature_index);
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
    feeds[i] = {signature.inputs[entry].second, Array(call.values[i])};
  }
  Subgraph& graph = engine->subgraph(signature.subgraph);
  engine->feed(graph, feeds.all());
  engine->invoke(graph);
  py::dict values;
  for (const auto& [name, index] : py::reinterpret_borrow<py::dict>(outputs)) {
    values[name] = engine->get(graph, to_index(index.ptr()));
  }
  return values;
}

}  // namespace fastlite::bindings
