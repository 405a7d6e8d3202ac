#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/subgraph.h"

namespace fastlite::runtime {

// What the program's arrays over one tensor's memory hold.
struct View {
  std::shared_ptr<Buffer> memory;
  Shape shape;
  bool expired = false;                         // the tensor has left it for another shape
  std::optional<std::vector<std::byte>> input;  // as the last invoke read it, since writes to an array cannot be seen
};

// The views of the main subgraph's tensors.
class Views {
 public:
  std::shared_ptr<View> open(const Tensor& tensor);
  // Whether the program holds a view of one of the tensors that pass the test.
  bool any_held(FunctionRef<bool(int index)> test) const;

  // Calls `change`, which may reshape any tensor or only the dynamic ones. Each view then has its tensor's new values,
  // or has expired with the old ones; `on_expiry` is called if some has.
  void protect(bool only_dynamic, FunctionRef<Tensor&(int index)> find, FunctionRef<void()> change,
               void (*on_expiry)());

  bool empty() const { return views_.empty(); }
  // Before an invoke: copies the inputs whose views are held, if they are `wanted` for `inputs_differ`.
  void copy_inputs(const Subgraph& graph, bool wanted);
  bool inputs_differ(const Subgraph& graph) const;

 private:
  std::map<int, std::shared_ptr<View>> views_;  // by tensor
};

}  // namespace fastlite::runtime
