#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "core/interpreter.h"

namespace fastlite::runtime {

// Computes a subgraph's intermediate tensors again, from its inputs and from what its plug-ins gave. A plan that keeps
// them rounds differently, so it belongs to a second interpreter, and the first one's answers never change.
class Intermediates {
 public:
  // The tensor that receives the value, or null if it was never asked for. It stays at that address.
  Tensor* find(int index);
  // Plans for one more tensor. The last invoke must be repeatable. Throws UnsupportedError if it takes a plug-in.
  void add(const Subgraph& graph, int index);

  bool in_use() const { return second_ != nullptr; }
  // After a repeatable invoke: copies what the tensors are computed from.
  void remember(const Subgraph& graph);
  void forget() { stage_ = Stage::kForgotten; }
  bool remembers() const { return stage_ != Stage::kForgotten; }
  // Gives the tensors the values of the invoke that it remembers.
  void compute();

 private:
  enum class Stage : uint8_t { kForgotten, kRemembered, kComputed };

  std::unique_ptr<Interpreter> second_;
  int subgraph_ = 0;
  uint64_t state_version_ = 0;
  std::vector<Tensor> sources_;  // by position among the second one's inputs
  std::map<int, Tensor> values_;
  Stage stage_ = Stage::kForgotten;
};

inline bool owns_memory(const Tensor& tensor) {
  return tensor.storage == Storage::kPersistent || tensor.storage == Storage::kDynamic;
}
// Changes whenever a slot of the state does.
uint64_t state_version(Context& context);

}  // namespace fastlite::runtime
