// What an interpreter says about its model and plan.
#include "bindings/holder.h"

namespace fastlite::bindings {
namespace {

using py::literals::operator""_a;

py::object shape_array(const Shape& shape) { return int32_array({shape.begin(), shape.end()}); }

py::dict sparsity_details(const model::Sparsity& sparsity) {
  py::list dimensions;
  for (const auto& dimension : sparsity.dimensions) {
    dimensions.append(dimension.dense ? py::dict("format"_a = 0, "dense_size"_a = dimension.dense_size)
                                      : py::dict("format"_a = 1, "array_segments"_a = int32_array(dimension.segments),
                                                 "array_indices"_a = int32_array(dimension.indices)));
  }
  py::dict details("traversal_order"_a = int32_array(sparsity.traversal_order));
  if (!sparsity.block_map.empty()) details["block_map"] = int32_array(sparsity.block_map);
  details["dim_metadata"] = dimensions;
  return details;
}

py::dict tensor_details(const Subgraph& graph, int64_t index) {
  const Tensor& tensor = Engine::tensor(graph, index);
  const model::Tensor& stored = *tensor.source;
  const Shape& shape = graph.shape(tensor.index);
  const Quantization& quantization = stored.quantization;
  const Quantization& single =
      quantization.per_tensor() && quantization.block_size == 0 ? quantization : kNoQuantization;
  py::dict parameters;
  parameters["scales"] = copy_vector<float>(DType::kFloat32, quantization.scales);
  parameters["zero_points"] = zero_point_array(quantization);
  parameters["quantized_dimension"] = quantization.empty() ? 0 : quantization.axis;
  parameters["block_size"] = quantization.block_size;
  py::dict details;
  details["name"] = decode(stored.name);
  details["index"] = index;
  details["shape"] = shape_array(shape);
  details["shape_signature"] =
      stored.shape_signature.empty() ? shape_array(shape) : int32_array(stored.shape_signature);
  details["dtype"] = scalar_class(tensor.type);
  details["quantization"] = py::make_tuple(single.scale(), single.zero_point());
  details["quantization_parameters"] = parameters;
  details["sparsity_parameters"] = stored.sparsity ? sparsity_details(*stored.sparsity) : py::dict();
  return details;
}

template <std::vector<int> model::Subgraph::* kTensors>
py::list boundary_details(py::handle interpreter) {
  const Access engine(interpreter);
  py::list details;
  for (const int index : engine->subgraph().source().*kTensors)
    details.append(tensor_details(engine->subgraph(), index));
  return details;
}

py::list all_tensor_details(py::handle interpreter, int64_t subgraph) {
  const Access engine(interpreter);
  const Subgraph& graph = engine->subgraph(subgraph);
  py::list details;
  for (const Tensor& tensor : graph.plan().tensors) details.append(tensor_details(graph, tensor.index));
  return details;
}

size_t node_count(const Subgraph& graph) {
  return graph.source().operators.size() + graph.plan().delegate_nodes.size();
}

py::dict node_details(const Subgraph& graph, int64_t index) {
  if (static_cast<uint64_t>(index) >= node_count(graph)) {
    reject("Invalid node index ", index, ": the subgraph has ", node_count(graph), " nodes");
  }
  const auto types = [&](const std::vector<int>& tensors) {
    py::list classes;
    for (const int tensor : tensors) {
      if (tensor != model::kAbsent) classes.append(scalar_class(graph.tensor(tensor).type));
    }
    return classes;
  };
  const auto details = [&](std::string_view name, const std::vector<int>& inputs, const std::vector<int>& outputs) {
    return py::dict("index"_a = index, "op_name"_a = decode(name), "inputs"_a = int32_array(inputs),
                    "outputs"_a = int32_array(outputs), "operand_types"_a = types(inputs),
                    "result_types"_a = types(outputs));
  };
  const auto& operators = graph.source().operators;
  const auto node = static_cast<size_t>(index);
  if (node < operators.size()) {
    const model::Operator& op = operators[node];
    const model::Operator& shown = op.origin != nullptr && op.origin_index == index ? *op.origin : op;
    return details(shown.name, shown.inputs, shown.outputs);
  }
  const ir::Partition& partition = graph.plan().delegate_nodes[node - operators.size()].partition;
  return details("DELEGATE", partition.inputs, partition.outputs);
}

py::list all_node_details(const Subgraph& graph) {
  py::list details;
  for (size_t i = 0; i < node_count(graph); ++i) details.append(node_details(graph, static_cast<int64_t>(i)));
  return details;
}

py::list signatures(py::handle interpreter) {
  const auto by_name = [](const model::Signature::NamedTensors& tensors) {
    py::dict indices;
    for (const auto& [name, index] : tensors) indices[decode(name)] = index;
    return indices;
  };
  const Access engine(interpreter);
  py::list found;
  for (const model::Signature& signature : engine->model().signatures) {
    found.append(py::make_tuple(decode(signature.key), signature.subgraph, by_name(signature.inputs),
                                by_name(signature.outputs)));
  }
  return found;
}

py::dict placement(const Plan& plan, const Tensor& tensor) {
  constexpr std::array kStorageNames{"none", "constant", "folded", "arena", "persistent", "dynamic"};
  const size_t planned = tensor.constant ? tensor.constant->size() : bytes_of(tensor);
  return py::dict("name"_a = decode(tensor.source->name), "type"_a = dtype_name(tensor.type),
                  "storage"_a = kStorageNames.at(static_cast<size_t>(tensor.storage)),
                  "bytes"_a = tensor.storage == Storage::kDynamic ? tensor.bytes : planned,
                  "shape"_a = shape_array(tensor.shape), "offset"_a = plan.arena_offset(tensor));
}

// All that fastlite.debug shows of a subgraph, taken at one moment.
py::dict plan_details(py::handle interpreter, int64_t subgraph) {
  const Access engine(interpreter);
  const Subgraph& graph = engine->subgraph(subgraph);
  const Plan& plan = graph.plan();
  const size_t stored = graph.source().operators.size();
  const py::list nodes = all_node_details(graph);
  for (size_t i = 0; i < nodes.size(); ++i) {
    py::list refusals;
    if (i < plan.refusals.size()) {
      for (const Refusal& refusal : plan.refusals[i]) {
        refusals.append(py::make_tuple(decode(refusal.delegate), decode(refusal.reason)));
      }
    }
    const py::dict node = nodes[i];
    node["replaced_by"] = i < plan.replaced_by_node.size() ? plan.replaced_by_node[i] : -1;
    node["folded"] = i < plan.graph.nodes.size() && plan.graph.nodes[i].folded;
    node["delegate"] = decode(i < stored ? "" : plan.delegate_nodes[i - stored].delegate);
    node["refusals"] = refusals;
  }
  py::list tensors;
  for (const Tensor& tensor : plan.tensors) tensors.append(placement(plan, tensor));
  return py::dict("name"_a = decode(graph.source().name), "allocated"_a = graph.allocated(), "nodes"_a = nodes,
                  "tensors"_a = tensors, "inputs"_a = int32_array(graph.source().inputs),
                  "outputs"_a = int32_array(graph.source().outputs), "order"_a = int32_array(plan.order),
                  "arena_bytes"_a = plan.arena_bytes(), "updated_inputs"_a = int32_array(plan.updated_inputs));
}

}  // namespace

void bind_details(py::module_& module) {
  module.def("subgraph_count", [](py::handle interpreter) { return Access(interpreter)->model().subgraphs.size(); });
  module.def("tensor_details", [](py::handle interpreter, int64_t index, int64_t subgraph) {
    return tensor_details(Access(interpreter)->subgraph(subgraph), index);
  });
  module.def("all_tensor_details", all_tensor_details);
  module.def("input_details", boundary_details<&model::Subgraph::inputs>);
  module.def("output_details", boundary_details<&model::Subgraph::outputs>);
  module.def("node_details", [](py::handle interpreter, int64_t index) {
    return node_details(Access(interpreter)->subgraph(), index);
  });
  module.def("all_node_details",
             [](py::handle interpreter) { return all_node_details(Access(interpreter)->subgraph()); });
  module.def("signatures", signatures);
  module.def("plan_details", plan_details);
}

}  // namespace fastlite::bindings
