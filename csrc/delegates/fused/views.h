#pragma once

#include <unordered_map>
#include <vector>

#include "delegates/fused/task.h"

namespace fastlite::fused {

// Which tensors lie inside others, so that reshapes, slices and concatenations need no copy.
class Views {
 public:
  struct Place {
    const Tensor* whole;
    size_t offset;
  };

  // Removes the tasks that it makes needless.
  Views(const Graph& graph, std::vector<Task>& tasks);

  // In the outermost tensor, which is the tensor itself unless it is a view.
  Place place_of(const Tensor& tensor) const;

 private:
  bool can_move(const Tensor& tensor) const;
  bool is_written_from(const Tensor& tensor, const Tensor& source) const;
  bool join(const Task& task);
  bool cut(const Task& task);

  const Graph& graph_;
  std::unordered_map<const Tensor*, Place> inside_;
  std::unordered_map<const Tensor*, const Task*> writers_;  // while the views are being chosen
};

}  // namespace fastlite::fused
