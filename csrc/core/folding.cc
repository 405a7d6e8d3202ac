#include "core/folding.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "core/context.h"
#include "model/schema.h"

namespace fastlite {
namespace {

constexpr size_t kLazyBytes = size_t{16} << 10;

// A node with private copies of its tensors, which can run at any time and apart from any interpreter.
class DetachedNode {
 public:
  explicit DetachedNode(const KernelStep& step)
      : model_(step.node().context().model),
        registration_(step.registration()),
        op_(step.node().source()),
        subgraph_(step.node().subgraph_index()),
        index_(step.node().index()) {
    const auto adopt = [this](const Tensor* tensor) {
      if (tensor == nullptr) return model::kAbsent;
      Tensor& copy = tensors_.emplace_back(*tensor);
      copy.pinned = nullptr;
      return static_cast<int>(tensors_.size()) - 1;
    };
    std::ranges::transform(step.inputs(), op_.inputs.begin(), adopt);
    std::ranges::transform(step.outputs(), op_.outputs.begin(), adopt);
  }

  std::vector<Tensor> evaluate() const {
    Context context(model_, {});
    std::vector<Tensor> tensors = tensors_;
    KernelStep step(Node(context, subgraph_, index_, op_, tensors), registration_);
    step.infer();
    for (Tensor* output : step.outputs()) output->resize(output->shape);
    step.prepare();
    const Buffer scratch(step.scratch_bytes());
    step.run({{}, {}, scratch.data(), context.pool});
    return {tensors.end() - std::ssize(op_.outputs), tensors.end()};
  }

  void release_inputs() const {
    for (const Tensor& tensor : tensors_) {
      if (tensor.constant) tensor.constant->release();
    }
  }

 private:
  std::shared_ptr<const model::Model> model_;
  Registration registration_;
  model::Operator op_;
  int subgraph_;
  int index_;
  std::vector<Tensor> tensors_;
};

Constant::Bytes bytes_of(const Tensor& tensor) { return {tensor.owner, tensor.data}; }

class Recomputation final : public Constant::Source {
 public:
  explicit Recomputation(DetachedNode node) : node_(std::move(node)) {}
  Constant::Bytes read() override { return bytes_of(node_.evaluate()[0]); }
  bool retire(const std::byte* /*bytes*/) override {
    node_.release_inputs();
    return true;
  }

 private:
  DetachedNode node_;
};

std::shared_ptr<WeightStore> store_of(const KernelStep& step) {
  for (const Tensor* input : step.inputs()) {
    if (input != nullptr && input->constant) return input->constant->store();
  }
  return nullptr;
}

struct FoldedOutputs {
  std::deque<Constant> values;
  std::vector<Shape> shapes;
};

std::shared_ptr<const FoldedOutputs> compute_outputs(const KernelStep& step) {
  auto folded = std::make_shared<FoldedOutputs>();
  DetachedNode node(step);
  const Tensor& first = *step.outputs()[0];
  // Only a node that reads the file's own constants waits, so that reading never recurses down a long chain.
  const auto stored = [](const Tensor* input) { return input == nullptr || input->storage == Storage::kConstant; };
  if (step.outputs().size() == 1 && first.storage != Storage::kDynamic && first.bytes >= kLazyBytes &&
      std::ranges::all_of(step.inputs(), stored)) {
    folded->values.emplace_back(first.bytes, nullptr, std::make_unique<Recomputation>(std::move(node)), store_of(step));
    folded->shapes.push_back(first.shape);
    return folded;
  }
  for (const Tensor& output : node.evaluate()) {
    folded->values.emplace_back(output.bytes, bytes_of(output), nullptr, store_of(step));
    folded->shapes.push_back(output.shape);
  }
  return folded;
}

// Equal for nodes that compute the same, as the DEQUANTIZE nodes of one matrix in two signatures do.
Key work_of(const KernelStep& step) {
  const model::Operator& op = step.node().source();
  const auto inputs = step.inputs();
  const auto outputs = step.outputs();
  Key key{op.name, op.version, op.custom_options,
          ir::weights_key({{}, {inputs.begin(), inputs.end()}, {outputs.begin(), outputs.end()}})};
  for (const Tensor* output : outputs) key.add(output->shape);
  const bool has_options = op.options.present() && !op.options.schema()->fields.empty();
  if (has_options) key.add({step.node().subgraph_index(), outputs[0]->index});
  return key;
}

std::shared_ptr<const FoldedOutputs> shared_outputs(const KernelStep& step) {
  const Constant* anchor = nullptr;
  for (const Tensor* input : step.inputs()) {
    if (input != nullptr && !input->constant) return compute_outputs(step);
    if (input != nullptr) anchor = input->constant.get();
  }
  const auto compute = [&] { return compute_outputs(step); };
  return anchor != nullptr ? anchor->derived<FoldedOutputs>(work_of(step), compute) : compute();
}

// A few bytes can ask FILL or TILE for gigabytes. Such work waits for invoke, so that planning stays quick.
bool is_vast(const KernelStep& step) {
  constexpr uint64_t kMostGrowth = 16;  // from 2-bit weights to floats
  constexpr uint64_t kAlwaysFolded = uint64_t{64} << 20;
  const auto bytes = [](std::span<Tensor* const> tensors) {
    uint64_t sum = 0;
    for (const Tensor* tensor : tensors) sum += tensor == nullptr ? 0 : tensor->bytes;
    return sum;
  };
  return bytes(step.outputs()) > kAlwaysFolded + (kMostGrowth * bytes(step.inputs()));
}

}  // namespace

bool is_foldable(const KernelStep& step) {
  const KernelTraits& traits = step.registration().traits;
  if (traits.stateful || step.outputs().empty() || is_vast(step)) return false;
  return std::ranges::all_of(step.inputs(), [&](const Tensor* input) {
    return input == nullptr || input->constant || (traits.reads_only_shapes && input->storage != Storage::kDynamic);
  });
}

void fold(const KernelStep& step) {
  const std::shared_ptr<const FoldedOutputs> folded = shared_outputs(step);
  for (size_t i = 0; i < step.outputs().size(); ++i) {
    Tensor& output = *step.outputs()[i];
    output.storage = Storage::kFolded;
    output.constant = {folded, &folded->values[i]};
    output.shape = folded->shapes[i];
    output.bytes = output.constant->size();
  }
  if (step.node().source().name == "DEQUANTIZE")
    step.outputs()[0]->narrow = std::make_shared<ir::Tensor>(*step.inputs()[0]);
}

}  // namespace fastlite
