#include <memory>
#include <vector>

#include "kernels/control/callee.h"
#include "kernels/products/attention.h"
#include "kernels/support/checks.h"

namespace fastlite::kernels {
namespace {

enum class Kind { kIf, kCase, kComposite };

// Calls one of its subgraphs. A composite has just one, its decomposition; the others choose by their first input.
class Branch final : public Kernel {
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

  void eval(Node& node) override { chosen(node).call(arguments(node), node.outputs()); }

 private:
  Tensors arguments(const Node& node) const { return node.inputs().subspan(kind_ == Kind::kComposite ? 0 : 1); }

  const Callee& chosen(const Node& node) const {
    if (kind_ == Kind::kComposite) return branches_.front();
    if (kind_ == Kind::kIf) return branches_[*node.input(0).as<uint8_t>() != 0 ? 1 : 0];
    const int32_t index = *node.input(0).as<int32_t>();
    return index >= 0 && index < std::ssize(branches_) ? branches_[index] : branches_.back();
  }

  Kind kind_;
  std::vector<Callee> branches_;
};

// Where LiteRT leaves attention to its default delegate, this skips the decomposition too, which copies shared keys.
class Composite final : public Kernel {
 public:
  void infer(Node& node) override {
    if (infer_attention(node)) return;
    chosen_ = std::make_unique<Branch>(node, Kind::kComposite);
    chosen_->infer(node);
  }
  void prepare(Node& node) override { chosen_->prepare(node); }
  void eval(Node& node) override { chosen_->eval(node); }

 private:
  bool infer_attention(Node& node) {
    const Settings& settings = node.context().settings;
    if (node.options().string("name") != kAttentionName || settings.default_delegates.empty() ||
        !settings.delegates.empty() || settings.preserve_all_tensors) {
      return false;
    }
    try {
      chosen_ = make_attention(node.options().bytes("composite_attributes"));
      chosen_->infer(node);
      return true;
    } catch (const Error&) {
      // The decomposition covers other types and layouts.
      return false;
    }
  }

  std::unique_ptr<Kernel> chosen_;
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
