#include <utility>

#include "base/error.h"
#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/graph.h"
#include "bindings/plugins.h"

namespace fastlite::bindings {
namespace {

// A partition's memory is plain arrays of fixed size.
std::string why_not_arrays(const ir::Graph& graph, const model::Operator& op) {
  for (const std::vector<int>* side : {&op.inputs, &op.outputs}) {
    for (const int index : *side) {
      if (index == model::kAbsent) continue;
      const ir::Tensor& tensor = *graph.tensors[index];
      if (!tensor.constant && (tensor.type == DType::kString || !runtime::has_array_form(tensor.type))) {
        return text("a Python delegate cannot be given tensors of type ", tensor.type);
      }
    }
  }
  return {};
}

class PythonExecutable final : public ir::Executable {
 public:
  PythonExecutable(const ir::Graph& graph, const ir::Partition& partition, py::handle keeper, py::handle function)
      : function_(keeper, function) {
    tensors_.reserve(partition.inputs.size() + partition.outputs.size());
    for (size_t i = 0; i < partition.inputs.size(); ++i) {
      if (graph.tensors[partition.inputs[i]]->constant) continue;
      positions_.push_back(i);
      inputs_.push_back(add_tensor(graph, partition.inputs[i]));
    }
    for (const int index : partition.outputs) {
      outputs_.push_back(add_tensor(graph, index));
      shapes_.push_back(outputs_.back()->shape);
    }
  }

  // Constants reach Python through the partition's nodes.
  bool reads(size_t /*input*/) const override { return false; }

  void run(const ir::Arguments& arguments) override {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      inputs_[i]->data = const_cast<std::byte*>(arguments.input<std::byte>(positions_[i]));  // variables are written
    }
    for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i]->data = arguments.output<std::byte>(i);
    with_gil([&] { call_on_tensors(function_.get(), inputs_, outputs_, &shapes_); });
  }

 private:
  Tensor* add_tensor(const ir::Graph& graph, int index) {
    Tensor& tensor = tensors_.emplace_back(index, graph.source().tensors[index]);
    tensor.shape = graph.tensors[index]->shape;
    tensor.bytes = bytes_of(tensor);
    return &tensor;
  }

  Kept function_;
  std::vector<Tensor> tensors_;
  std::vector<Tensor*> inputs_;
  std::vector<size_t> positions_;  // of `inputs_` among the arguments
  std::vector<Tensor*> outputs_;
  std::vector<Shape> shapes_;
};

class PythonDelegate final : public ir::Delegate {
 public:
  PythonDelegate(py::handle keeper, std::string name, py::handle refusal, py::handle compile, py::handle shapes)
      : name_(std::move(name)), refusal_(keeper, refusal), compile_(keeper, compile), shapes_(keeper, shapes) {}

  std::string name() const override { return name_; }
  bool is_plugin() const override { return true; }

  std::vector<std::string> claim(const ir::Site& site, std::span<const int> candidates) override {
    std::vector<std::string> reasons;
    with_gil([&] {
      const py::tuple nodes = node_objects(site.graph, candidates);
      for (size_t i = 0; i < candidates.size(); ++i) {
        std::string& reason = reasons.emplace_back(why_not_arrays(site.graph, *site.graph.nodes[candidates[i]].source));
        if (reason.empty()) reason = py::str(call_python(refusal_.get(), py::make_tuple(nodes[i])));
      }
    });
    return reasons;
  }

  std::unique_ptr<ir::Executable> compile(const ir::Site& site, const ir::Partition& partition) override {
    ir::Partition shown = partition;
    std::erase_if(shown.inputs, [&](int index) { return site.graph.tensors[index]->constant != nullptr; });
    std::unique_ptr<ir::Executable> executable;
    with_gil([&] {
      const py::object function = call_python(compile_.get(), py::make_tuple(partition_object(site.graph, shown)));
      if (PyCallable_Check(function.ptr()) == 0) {
        throw py::type_error(text(name_, ".compile must return a callable, not ", Py_TYPE(function.ptr())->tp_name));
      }
      executable = std::make_unique<PythonExecutable>(site.graph, partition, compile_.keeper(), function);
    });
    return executable;
  }

  std::optional<std::vector<Shape>> infer(const ir::Site& site, int node) override {
    const model::Operator& op = *site.graph.nodes[node].source;
    std::optional<std::vector<Shape>> shapes;
    try {
      with_gil([&] {
        const py::object answer = call_python(shapes_.get(), node_objects(site.graph, {&node, 1}));
        if (!answer.is_none()) shapes = to_output_shapes(answer, op.outputs.size());
      });
    } catch (const Error& error) {
      fail("node ", node, " (", op.name, ") in delegate ", name_, ": ", error.what());
    }
    return shapes;
  }

 private:
  std::string name_;
  Kept refusal_;
  Kept compile_;
  Kept shapes_;
};

}  // namespace

std::shared_ptr<ir::Delegate> make_python_delegate(py::handle keeper, std::string name, py::handle refusal,
                                                   py::handle compile, py::handle shapes) {
  return std::make_shared<PythonDelegate>(keeper, std::move(name), refusal, compile, shapes);
}

}  // namespace fastlite::bindings
