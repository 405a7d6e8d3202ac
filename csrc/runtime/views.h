#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/subgraph.h"

namespace fastlite::runtime {

// The program's arrays over one tensor's memory.
class Arrays {
 public:
  virtual ~Arrays() = default;
  // Whether the program still holds any.
  virtual bool are_held() = 0;
  virtual void make_read_only() = 0;
};

struct View {
  std::shared_ptr<Buffer> memory;
  Shape shape;
  std::unique_ptr<Arrays> arrays;               // the caller of `open` makes them
  std::optional<std::vector<std::byte>> input;  // as the last invoke read it, since writes to an array cannot be seen

  bool is_held() const { return arrays && arrays->are_held(); }
};

// The views of the main subgraph's tensors.
class Views {
 public:
  View& open(const Tensor& tensor);
  // Whether the program holds a view of one of the tensors that pass the test.
  bool any_held(FunctionRef<bool(int index)> test) const;

  // Calls `change`, which may reshape any tensor or only the dynamic ones. Each view then has its tensor's new values,
  // or is left with the old ones, read-only.
  void protect(bool only_dynamic, FunctionRef<Tensor&(int index)> find, FunctionRef<void()> change);

  bool empty() const { return views_.empty(); }
  // Before an invoke: copies the inputs whose views are held, if they are `wanted` for `inputs_differ`.
  void copy_inputs(const Subgraph& graph, bool wanted);
  bool inputs_differ(const Subgraph& graph) const;

 private:
  std::map<int, View> views_;  // by tensor
};

}  // namespace fastlite::runtime
