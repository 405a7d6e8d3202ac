#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/control/callee.h"
#include "kernels/support/checks.h"

namespace fastlite::kernels {
namespace {

enum class Kind { kIf, kCase, kComposite };

// Calls one of its subgraphs. A composite has just one, its decomposition; the others choose by their first input.
class Branch : public Kernel {
 public:
  Branch(const Node& node, Kind kind) : kind_(kind) {
    for (const int64_t index : called_subgraphs(node.source())) branches_.emplace_back(node.context().subgraph(index));
    FL_CHECK(!branches_.empty(), "it has no branches");
  }

  void infer(Node& node) override {
    if (kind_ != Kind::kComposite) {
      const Tensor& selector = node.input(0);
      const char* role = kind_ == Kind::kIf ? "the condition" : "the branch index";
      expect_type(selector, {kind_ == Kind::kIf ? DType::kBool : DType::kInt32}, role);
      FL_CHECK(selector.elements() == 1, role, " has shape ", selector.shape, "; expected a single value");
    }
    for (const Callee& branch : branches_) {
      branch.expect_arguments(arguments(node));
      branch.expect_results(node.outputs());
      branch.fit(arguments(node));
      for (int i = 0; i < node.output_count(); ++i) {
        const Tensor& result = branch.subgraph().output(i);
        Tensor& output = node.output(i);
        if (&branch == &branches_.front()) output.shape = result.shape;
        if (result.storage == Storage::kDynamic || result.shape != output.shape) node.set_outputs_dynamic();
      }
    }
  }

  std::optional<size_t> updated_input(const Node& /*node*/, size_t output) const override {
    for (const Callee& branch : branches_) {
      if (const std::optional<size_t> argument = branch.updated_argument(output)) return *argument + selectors();
    }
    return std::nullopt;
  }

  void eval(Node& node) override { chosen(node).call(arguments(node), node.outputs()); }

 protected:
  const Callee& first_branch() const { return branches_.front(); }

 private:
  size_t selectors() const { return kind_ == Kind::kComposite ? 0 : 1; }
  Tensors arguments(const Node& node) const { return node.inputs().subspan(selectors()); }

  Callee& chosen(const Node& node) {
    if (kind_ == Kind::kComposite) return branches_.front();
    if (kind_ == Kind::kIf) return branches_[*node.input(0).as<uint8_t>() != 0 ? 1 : 0];
    const int32_t index = *node.input(0).as<int32_t>();
    return index >= 0 && index < std::ssize(branches_) ? branches_[index] : branches_.back();
  }

  Kind kind_;
  std::vector<Callee> branches_;
};

// Offers delegates its decomposition's operators, and plans that subgraph only if none takes them.
class Composite final : public Branch {
 public:
  explicit Composite(const Node& node) : Branch(node, Kind::kComposite) {}

  void infer(Node& node) override {
    first_branch().expect_arguments(node.inputs());
    first_branch().expect_results(node.outputs());
    const bool late = std::ranges::count(node.inputs(), Storage::kDynamic, &Tensor::storage) > 0;
    if (!late) expansion_ = first_branch().subgraph().expand(node.inputs(), node.outputs());
    if (!expansion_) Branch::infer(node);
  }
  std::shared_ptr<const ir::Expansion> expansion() const override { return expansion_; }
  void prepare(Node& node) override { first_branch().fit(node.inputs()); }

 private:
  std::shared_ptr<const ir::Expansion> expansion_;
};

// Runs the subgraph that initializes a model's variables and tables, the first time that any node asks.
class CallOnce final : public Kernel {
 public:
  explicit CallOnce(const Node& node)
      : initializer_(node.context().subgraph(called_subgraphs(node.source())[0])),
        done_(node.context().state.slot(text("call_once:", initializer_.subgraph().index()))) {}

  void infer(Node& node) override {
    node.expect_counts(0, 0);
    initializer_.expect_arguments({});
    initializer_.expect_results({});
    initializer_.fit({});
  }

  void eval(Node& /*node*/) override {
    if (done_.assigned) return;
    initializer_.call({}, {});
    Tensor& flag = done_.write(DType::kBool);
    flag.resize({});
    *flag.as<bool>() = true;
  }

 private:
  Callee initializer_;
  State::Slot& done_;
};

constexpr KernelTraits kTraits{.types = "any", .stateful = true};
const bool kRegistered = register_kernel<Branch, Kind::kIf>("IF", kTraits) &&
                         register_kernel<Branch, Kind::kCase>("STABLEHLO_CASE", kTraits) &&
                         register_kernel<Composite>("STABLEHLO_COMPOSITE", kTraits) &&
                         register_kernel<CallOnce>("CALL_ONCE", kTraits);

}  // namespace
}  // namespace fastlite::kernels
