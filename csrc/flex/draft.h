#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "model/model.h"

namespace fastlite::flex {

// Sizes as far as they are known, with -1 for the others.
using Sizes = std::vector<int64_t>;

// What the file says of a tensor's shape; nothing if even its rank is open.
std::optional<Sizes> declared_sizes(const model::Tensor& tensor);
void declare_sizes(model::Tensor& tensor, const Sizes& sizes);
bool all_known(const std::optional<Sizes>& sizes);

// A copy of a model, and the memory that its additions point into.
struct Translated {
  std::shared_ptr<const model::Model> stored;
  model::Model model;
  std::vector<Buffer> options;
  std::deque<std::string> texts;
};

// A subgraph while it is being translated. Nodes and tensors are only ever added, so all indices last.
class Draft {
 public:
  Draft(Translated& whole, int index);

  Translated& whole() const { return *whole_; }
  int index() const { return index_; }
  model::Subgraph& graph() const { return whole_->model.subgraphs[index_]; }
  model::Operator& node(int node) const { return graph().operators[node]; }
  model::Tensor& tensor(int tensor) const { return graph().tensors[tensor]; }

  // The node that writes a tensor, or -1. This and the next two answer as of the last `settle_order`.
  int writer(int tensor) const { return tensor >= 0 && tensor < std::ssize(writers_) ? writers_[tensor] : -1; }
  // The same, if it has that name and that many inputs, all present.
  const model::Operator* writer(int tensor, std::string_view name, size_t inputs) const;
  // Once for each time that they read it.
  const std::vector<int>& readers(int tensor) const { return readers_[tensor]; }

  bool is_output(int tensor) const;
  // A tensor's position among the inputs, or -1 unless it is there exactly once.
  int input_position(int tensor) const;
  // The values of a constant of int32 or int64.
  std::optional<std::vector<int64_t>> integers(int tensor) const;
  std::optional<int64_t> integer(int tensor) const;

  // Lists a node after all others. It runs just ahead of `before`.
  void insert(model::Operator op, int before);
  // Marks a node as changed from the file's.
  void note_origin(model::Operator& op, int node) const;
  // Brings `graph().order` up to date with the insertions.
  void settle_order();

 private:
  // Notes who writes and reads each tensor.
  void survey();

  Translated* whole_;
  int index_;
  std::vector<int> writers_;
  std::vector<std::vector<int>> readers_;
  std::map<int, std::vector<int>> inserted_;  // by the node that they precede
};

}  // namespace fastlite::flex
