#include "bindings/arrays.h"
#include "bindings/errors.h"
#include "bindings/gil.h"
#include "bindings/plugins.h"

namespace fastlite::bindings {
namespace {

class PythonKernel final : public Kernel {
 public:
  // `bound` is the function and the shape rule or None, each with the node's options filled in.
  PythonKernel(py::handle keeper, const py::tuple& bound)
      : function_(keeper, py::object(bound[0])), rule_(keeper, py::object(bound[1])), has_rule_(!bound[1].is_none()) {}

  void infer(Node& node) override {
    if (!has_rule_) {
      node.set_outputs_dynamic();
      return;
    }
    with_gil([&] {
      py::list shapes;
      for (const Tensor* input : node.inputs()) {
        shapes.append(input != nullptr ? py::object(int_tuple(input->shape)) : py::none());
      }
      shapes_ = to_output_shapes(call_python(rule_.get(), py::tuple(shapes)), node.outputs().size());
    });
    for (int i = 0; i < node.output_count(); ++i) node.output(i).shape = shapes_[i];
  }

  void eval(Node& node) override {
    with_gil([&] { call_on_tensors(function_.get(), node.inputs(), node.outputs(), has_rule_ ? &shapes_ : nullptr); });
  }

 private:
  Kept function_;
  Kept rule_;
  bool has_rule_;
  std::vector<Shape> shapes_;
};

std::unique_ptr<Kernel> create_kernel(const Kept& binder, const model::Operator& op) {
  std::unique_ptr<Kernel> kernel;
  with_gil([&] {
    const py::bytes options(reinterpret_cast<const char*>(op.custom_options.data()), op.custom_options.size());
    const py::tuple bound = call_python(binder.get(), py::make_tuple(decode(op.name), options));
    kernel = std::make_unique<PythonKernel>(binder.keeper(), bound);
  });
  return kernel;
}

// Such an entry would silently do nothing.
void refuse_builtin(const model::Model& model, const std::string& name) {
  bool builtin = false;
  for (const model::Subgraph& graph : model.subgraphs) {
    for (const model::Operator& op : graph.operators) {
      if (op.name != name) continue;
      if (op.is_custom) return;
      builtin = true;
    }
  }
  if (builtin) reject("custom_ops cannot replace the builtin operator ", name, "; a fastlite.PythonDelegate can");
}

}  // namespace

void add_custom_ops(Settings& settings, const model::Model& model, py::handle keeper, const py::dict& custom_ops) {
  for (const auto& [key, op] : custom_ops) {
    const std::string name = py::str(key);
    refuse_builtin(model, name);
    const auto binder = std::make_shared<Kept>(keeper, py::object(op.attr("_bind")));
    // Nothing says that the function is pure.
    settings.custom_kernels[name] = {[binder](const Node& node) { return create_kernel(*binder, node.source()); },
                                     {.custom = true, .stateful = true}};
  }
}

}  // namespace fastlite::bindings
