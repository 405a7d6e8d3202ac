#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"
#include "steps/fusion.h"
#include "steps/step.h"

namespace fastlite::rewrite {

using ir::Tensor;
using Tensors = std::vector<const Tensor*>;

inline size_t bytes_of(const Tensor& tensor) { return byte_size(tensor.type, tensor.shape); }

// One step to be: a lowered operator, one with a fused epilogue, or a whole pattern.
struct Stage {
  using Builder = std::function<std::unique_ptr<steps::Step>(const steps::Setup&)>;

  // A lowered operator as it is.
  explicit Stage(ir::Op lowered);
  // A pattern, whose step takes those arguments.
  Stage(Tensors pattern_inputs, Tensors pattern_outputs, Builder builder);

  // The attributes, if the stage is that operator and nothing more.
  template <typename Kind>
  const Kind* as() const {
    return build || fusion || table ? nullptr : op.as<Kind>();
  }
  const Tensor& input(size_t i = 0) const { return *inputs[i]; }
  const Tensor& output(size_t i = 0) const { return *outputs[i]; }

  Tensors inputs;  // null where absent
  Tensors outputs;
  ir::Op op;                              // unless it is a pattern
  std::optional<steps::Fusion> fusion;    // of a convolution or a matrix product
  std::optional<steps::ByteTable> table;  // if it only looks its input up
  Builder build;                          // of a pattern

  // The graph fills in the name, if it is empty, and the rest.
  std::string name;
  std::vector<int> nodes;  // the file's nodes that it covers
  int position = 0;        // where it prefers to run
  bool removed = false;
};

// A private copy of a partition, for the passes to rewrite. Pointers to stages and tensors stay valid.
class Graph {
 public:
  Graph(const ir::Graph& source, const ir::Partition& partition);

  const Tensors& inputs() const { return inputs_; }
  const Tensors& outputs() const { return outputs_; }
  // The stages in an order in which they can run.
  std::vector<Stage*> sorted();
  // Calls `rewrite` on each stage in that order, skipping those that an earlier call removed.
  void visit(FunctionRef<void(Stage&)> rewrite);

  // Null for an input of the partition or a constant.
  Stage* writer(const Tensor& tensor) const { return links(tensor).writer; }
  // Each stage once, however often it reads the tensor.
  const std::vector<Stage*>& readers(const Tensor& tensor) const { return links(tensor).readers; }
  // Whether the tensor is needed outside the partition.
  bool is_output(const Tensor& tensor) const { return links(tensor).is_output; }
  // Null unless exactly one stage needs the tensor, so that it may be fused away.
  Stage* only_reader(const Tensor& tensor) const;
  // Whether nothing but those stages needs the tensor.
  bool is_private_to(const Tensor& tensor, std::span<Stage* const> stages) const;

  const Tensor* make_tensor(Tensor tensor);
  const Quantization* make_quantization(Quantization quantization);
  // A tensor with the type and quantization of `like`.
  const Tensor* make_tensor(const Tensor& like, const Shape& shape);

  // Puts one stage in the place of others, whose nodes it takes over. What they wrote and it does not must be unneeded.
  Stage& replace(std::span<Stage* const> old, Stage stage);
  Stage& replace(std::initializer_list<Stage*> old, Stage stage) {
    return replace({old.begin(), old.size()}, std::move(stage));
  }
  // Adds a stage that runs near `neighbour` and counts as its nodes.
  Stage& add(Stage stage, const Stage& neighbour);
  // Removes the tensor's writer if nothing needs its outputs any more, and hands its nodes to `heir`.
  void absorb_if_unread(const Tensor& tensor, Stage& heir);

 private:
  struct Links {
    Stage* writer = nullptr;
    std::vector<Stage*> readers;
    bool is_output = false;
  };

  const Links& links(const Tensor& tensor) const;
  Stage& link(Stage stage);
  void unlink(Stage& stage);

  Tensors inputs_;
  Tensors outputs_;
  std::deque<Stage> stages_;
  std::deque<Tensor> made_tensors_;
  std::deque<Quantization> made_quantizations_;
  std::unordered_map<const Tensor*, Links> links_;
  std::vector<Stage*> order_;  // as last sorted, when there were `order_of_` stages
  size_t order_of_ = 0;
};

}  // namespace fastlite::rewrite
