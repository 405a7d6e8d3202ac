#pragma once

#include <deque>
#include <span>
#include <unordered_map>
#include <vector>

#include "rewrite/stage.h"

namespace fastlite::rewrite {

// A private copy of a partition, with its composites expanded, for the passes to rewrite. Pointers to stages and
// tensors stay valid.
class Graph {
 public:
  Graph(const ir::Graph& source, const ir::Partition& partition);

  const ir::Graph& source() const { return source_; }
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
  // Whether nothing needs any of the stage's outputs.
  bool is_unneeded(const Stage& stage) const;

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
  // The tensor's bytes under another shape, for that stage to read.
  const Tensor* reshaped(const Tensor& tensor, const Shape& shape, const Stage& reader);
  // Removes the tensor's writer if nothing needs its outputs any more, and hands its nodes to `heir`.
  void absorb_if_unread(const Tensor& tensor, Stage& heir);
  void remove(Stage& stage);

 private:
  struct Links {
    Stage* writer = nullptr;
    std::vector<Stage*> readers;
    bool is_output = false;
  };

  const Links& links(const Tensor& tensor) const;
  Stage& link(Stage stage);

  const ir::Graph& source_;
  Tensors inputs_;
  Tensors outputs_;
  std::deque<Stage> stages_;
  std::deque<Tensor> made_tensors_;
  std::deque<Quantization> made_quantizations_;
  std::unordered_map<const Tensor*, Links> links_;
  std::vector<Stage*> order_;  // as last sorted, when there were `order_of_` stages
  size_t order_of_ = 0;
};

// The file's nodes that a stage covers, each once and in ascending order.
std::vector<int> nodes_of(const Stage& stage);

}  // namespace fastlite::rewrite
