#include <algorithm>

#include "kernels/control/resource.h"

namespace fastlite::kernels {
namespace {

// Old converters wrote a number of their own choosing as an int32 constant, where newer ones use VAR_HANDLE.
State::Slot& variable_of(const Node& node) {
  State& state = node.context().state;
  const Tensor& handle = node.input(0);
  const int32_t number = *handle.as<int32_t>();
  return handle.type == DType::kResource ? state.slot(number) : state.slot(text("variable:", number));
}

class VarHandle final : public HandleKernel {
 public:
  explicit VarHandle(const Node& node)
      : HandleKernel(node,
                     text("variable:", node.options().string("container"), ":", node.options().string("shared_name")),
                     {}) {}

  void infer(Node& node) override {
    HandleKernel::infer(node);
    node.output().type = DType::kResource;
  }
  std::optional<int32_t> handle() const override { return handle_; }
};

class ReadVariable final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_handle(node.input());
    // Trusting the file's shape keeps what follows static, and so delegated.
    const model::Tensor& stored = *node.output().source;
    node.output().shape = stored.shape;
    const bool ranked = stored.shape.rank() > 0 || stored.has_rank;
    if (!ranked || std::ranges::count(stored.shape_signature, -1) > 0) node.set_outputs_dynamic();
  }

  void eval(Node& node) override {
    const State::Slot& variable = variable_of(node);
    FL_CHECK(variable.assigned, "\"", variable.name, "\" is read before it is assigned");
    node.output().assign(variable.value);
  }
};

class AssignVariable final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 0);
    expect_handle(node.input(0));
  }

  void eval(Node& node) override { variable_of(node).write(node.input(1).type).assign(node.input(1)); }
};

constexpr KernelTraits kTraits{.types = "any", .stateful = true};
constexpr KernelTraits kAccess{.types = "any", .stateful = true, .accesses_variable = true};
const bool kRegistered = register_kernel<VarHandle>("VAR_HANDLE", kTraits) &&
                         register_kernel<ReadVariable>("READ_VARIABLE", kAccess) &&
                         register_kernel<AssignVariable>("ASSIGN_VARIABLE", kAccess);

}  // namespace
}  // namespace fastlite::kernels
