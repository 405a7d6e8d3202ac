// A planned subgraph as the classes of python/fastlite/graph.py.
#include "bindings/graph.h"

#include "bindings/holder.h"

namespace fastlite::bindings {
namespace {

class GraphWriter {
 public:
  explicit GraphWriter(const ir::Graph& graph) : graph_(graph), tensors_(graph.tensors.size()) {}

  py::object write() const {
    py::list nodes;
    for (const ir::Node& node : graph_.nodes) nodes.append(describe(node));
    const model::Subgraph& source = graph_.source();
    return classes_.attr("Graph")(graph_.index, decode(source.name), operands(graph_.tensors), py::tuple(nodes),
                                  operands(source.inputs), operands(source.outputs));
  }

  py::tuple write(std::span<const int> indices) const {
    py::list nodes;
    for (const int index : indices) nodes.append(describe(graph_.nodes[index]));
    return {nodes};
  }

  py::object write(const ir::Partition& partition) const {
    return classes_.attr("Partition")(graph_.index, write(partition.nodes), operands(partition.inputs),
                                      operands(partition.outputs));
  }

 private:
  py::object describe(const Quantization& quantization) const {
    if (quantization.empty()) return py::none();
    return classes_.attr("Quantization")(copy_vector<float>(DType::kFloat32, quantization.scales),
                                         zero_point_array(quantization), quantization.axis, quantization.block_size);
  }

  py::object describe(const ir::Tensor& tensor) const {
    py::object read = py::none();
    if (tensor.constant) {
      read = py::cpp_function([type = tensor.type, shape = tensor.shape, constant = tensor.constant] {
        return copy_array(type, shape, {constant->bytes().get(), constant->size()});
      });
    }
    const model::Tensor* stored = tensor.index < 0 ? nullptr : &graph_.source().tensors[tensor.index];
    return classes_.attr("Tensor")(tensor.index, decode(stored != nullptr ? stored->name : ""), dtype_name(tensor.type),
                                   int_tuple(tensor.shape), describe(*tensor.quantization),
                                   stored != nullptr && stored->is_variable, read);
  }

  py::object describe(const ir::Node& node) const {
    const model::Operator& op = *node.source;
    py::object lowered = py::none();
    if (node.lowered) {
      const auto [kind, attributes] = describe_lowered(*node.lowered);
      lowered =
          classes_.attr("Lowered")(kind, attributes, operands(node.lowered->inputs), operands(node.lowered->outputs));
    }
    const py::bytes custom(reinterpret_cast<const char*>(op.custom_options.data()), op.custom_options.size());
    return classes_.attr("Node")(node.index, decode(op.name), op.version, op.is_custom, operands(op.inputs),
                                 operands(op.outputs), options_dict(op.options), custom, node.folded, lowered);
  }

  py::object operand(int index) const {
    if (index == model::kAbsent) return py::none();
    if (!tensors_[index]) tensors_[index] = describe(*graph_.tensors[index]);
    return tensors_[index];
  }
  py::object operand(const ir::Tensor* tensor) const {
    if (tensor == nullptr) return py::none();
    return tensor->index >= 0 && graph_.tensors[tensor->index] == tensor ? operand(tensor->index) : describe(*tensor);
  }
  template <typename Operand>
  py::tuple operands(const std::vector<Operand>& list) const {
    py::list found;
    for (const Operand entry : list) found.append(operand(entry));
    return {found};
  }

  const ir::Graph& graph_;
  py::module_ classes_ = py::module_::import("fastlite.graph");
  mutable std::vector<py::object> tensors_;  // each is made on first use
};

py::set unsupported_operators(py::handle interpreter) {
  const Access engine(interpreter);
  py::set names;
  for (const model::Subgraph& graph : engine->model().subgraphs) {
    for (const model::Operator& op : graph.operators) {
      if (engine->context().find_kernel(op) == nullptr) names.add(decode(op.name));
    }
  }
  return names;
}

}  // namespace

py::object graph_object(const ir::Graph& graph) { return GraphWriter(graph).write(); }

py::tuple node_objects(const ir::Graph& graph, std::span<const int> nodes) { return GraphWriter(graph).write(nodes); }

py::object partition_object(const ir::Graph& graph, const ir::Partition& partition) {
  return GraphWriter(graph).write(partition);
}

void bind_graph(py::module_& module) {
  module.def("graph", [](py::handle interpreter, int64_t subgraph) {
    return graph_object(Access(interpreter)->subgraph(subgraph).plan().graph);
  });
  module.def("allocate", [](py::handle interpreter, int64_t subgraph) {
    const Access engine(interpreter);
    engine->allocate(engine->subgraph(subgraph));
  });
  module.def("unsupported_operators", unsupported_operators);
}

}  // namespace fastlite::bindings
