#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "base/thread_pool.h"
#include "core/tensor.h"
#include "ir/graph.h"
#include "model/model.h"

namespace fastlite {

struct Context;

// An operator in its place, as its kernel sees it. The accessors throw for a tensor that the node lacks.
class Node {
 public:
  // `tensors` are the subgraph's.
  Node(Context& context, int subgraph, int index, const model::Operator& source, std::span<Tensor> tensors);

  int index() const { return index_; }
  int subgraph_index() const { return subgraph_; }
  const model::Operator& source() const { return *source_; }
  const model::Options& options() const { return source_->options; }
  // The state, the other subgraphs and the interpreter's settings (core/context.h).
  Context& context() const { return *context_; }
  ThreadPool& pool() const;

  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  std::span<Tensor* const> inputs() const { return inputs_; }  // null where absent
  std::span<Tensor* const> outputs() const { return outputs_; }
  Tensor* optional_input(int i) const { return i < input_count() ? inputs_[i] : nullptr; }
  Tensor& input(int i = 0) const {
    Tensor* tensor = optional_input(i);
    if (tensor == nullptr) missing("input", i);
    return *tensor;
  }
  Tensor& output(int i = 0) const {
    if (i >= output_count()) missing("output", i);
    return *outputs_[i];
  }

  // The rest is for `infer` and `prepare`.

  void expect_counts(int inputs, int outputs) const { expect_counts(inputs, inputs, outputs); }
  void expect_counts(int fewest_inputs, int most_inputs, int outputs) const;

  // Says that the output shapes depend on these inputs' values (absent ones are skipped). If true, their data can be
  // read. If false, return at once: `infer` will be called during invoke instead, whenever those values change.
  [[nodiscard]] bool require_values(std::initializer_list<int> inputs);
  // Says that only `eval` knows the output shapes, and resizes the outputs itself. String outputs always are so.
  void set_outputs_dynamic() { dynamic_outputs_ = true; }

  // Memory for `eval`, aligned to kAlignment. Its contents do not last.
  void request_scratch(size_t bytes) { scratch_bytes_ = bytes; }
  std::byte* scratch() const { return scratch_; }

 private:
  friend class KernelStep;
  [[noreturn]] void missing(const char* role, int i) const;

  Context* context_;
  const model::Operator* source_;
  int subgraph_;
  int index_;
  std::vector<Tensor*> inputs_;
  std::vector<Tensor*> outputs_;
  std::vector<int> shape_operands_;
  std::byte* scratch_ = nullptr;
  size_t scratch_bytes_ = 0;
  bool invoking_ = false;
  bool deferred_ = false;
  bool dynamic_outputs_ = false;
};

// A kernel belongs to one node at one set of the graph's input shapes, so what must outlast a resize goes in the State.
// Where shapes depend on data, `infer` and `prepare` are called again during invoke, so keep them cheap.
class Kernel {
 public:
  virtual ~Kernel() = default;
  // Checks the node and sets each output's `shape`, whether or not a delegate will take it. It sees no data but what
  // `require_values` grants, and constants through `Tensor::constant`. Output types are the file's: check them.
  virtual void infer(Node& node) = 0;
  // After `infer`: the form that delegates read, if the node has one.
  virtual std::optional<ir::Op> lower(const Node& /*node*/) const { return std::nullopt; }
  // After `infer`: the same for a node that stands for several operators.
  virtual std::shared_ptr<const ir::Expansion> expansion() const { return nullptr; }
  // After `infer`: the State's slot that the node's one output is the handle of.
  virtual std::optional<int32_t> handle() const { return std::nullopt; }
  // Only for nodes that will run here: packs weights and requests scratch.
  virtual void prepare(Node& /*node*/) {}
  // After `prepare`: false for a constant input whose `data` is not needed in `eval`.
  virtual bool reads(const Node& /*node*/, int /*input*/) const { return true; }
  // After `prepare`: the input that this output is an update of. `eval` may then find the two in the same memory.
  virtual std::optional<size_t> updated_input(const Node& /*node*/, size_t /*output*/) const { return std::nullopt; }
  virtual void eval(Node& node) = 0;
};

struct KernelTraits {
  // The types of its data, for the table of operators: "float32 int8 uint8 int16".
  std::string_view types{};
  bool custom = false;
  // It touches the State or other subgraphs, so it is never folded and keeps its order among its like.
  bool stateful = false;
  // Its outputs depend only on its inputs' shapes, so it is folded whatever their values.
  bool reads_only_shapes = false;
  // Output 0 has input 0's bytes. They may share memory, and `eval` is then skipped.
  bool view = false;
  // Of the State it touches only the variable whose handle is input 0: it reads output 0, or assigns input 1.
  bool accesses_variable = false;
};

using KernelFactory = std::unique_ptr<Kernel> (*)(const Node&);
bool add_kernel(std::string_view name, KernelFactory factory, const KernelTraits& traits);

// At namespace scope: `const bool kRegistered = register_kernel<Binary, Kind::kAdd>("ADD", {.types = "float32"});`
// The kernel is built from (node, kArguments...) if it has such a constructor, and otherwise from (kArguments...).
template <typename K, auto... kArguments>
bool register_kernel(std::string_view name, const KernelTraits& traits) {
  const KernelFactory factory = []([[maybe_unused]] const Node& node) -> std::unique_ptr<Kernel> {
    if constexpr (std::is_constructible_v<K, const Node&, decltype(kArguments)...>) {
      return std::unique_ptr<Kernel>(new K(node, kArguments...));
    } else {
      return std::unique_ptr<Kernel>(new K(kArguments...));
    }
  };
  return add_kernel(name, factory, traits);
}

}  // namespace fastlite
