#include "delegates/fused/views.h"

#include <algorithm>
#include <unordered_set>

namespace fastlite::fused {

// Every tensor is written once, so any two names for the same bytes agree for as long as both live.
Views::Views(const Graph& graph, std::vector<Task>& tasks) : graph_(graph) {
  for (Task& task : tasks) {
    if ((task.copy == Task::Copy::kJoin && join(task)) || (task.copy == Task::Copy::kCut && cut(task)))
      task.step = nullptr;
  }
  std::erase_if(tasks, [](const Task& task) { return task.step == nullptr; });
}

Views::Place Views::place_of(const Tensor& tensor) const {
  Place place{&tensor, 0};
  for (auto outer = inside_.find(place.whole); outer != inside_.end(); outer = inside_.find(place.whole)) {
    place = {outer->second.whole, place.offset + outer->second.offset};
  }
  return place;
}

// Whether the memory that holds the tensor holds nothing else, and is the partition's own.
bool Views::can_move(const Tensor& tensor) const {
  const Tensor& whole = *place_of(tensor).whole;
  return graph_.writer(whole) != nullptr && !graph_.is_output(whole) && bytes_of(whole) == bytes_of(tensor);
}

bool Views::join(const Task& task) {
  std::unordered_set<const Tensor*> distinct;
  for (const Tensor* part : task.inputs) {
    if (!can_move(*part) || !distinct.insert(place_of(*part).whole).second) return false;
  }
  for (size_t i = 0; i < task.inputs.size(); ++i)
    inside_[place_of(*task.inputs[i]).whole] = {task.outputs[0], task.offsets[i]};
  return true;
}

bool Views::cut(const Task& task) {
  const Tensor& input = *task.inputs[0];
  const Place source = place_of(input);
  if (std::ranges::none_of(task.outputs, [&](const Tensor* part) { return graph_.is_output(*part); })) {
    for (size_t i = 0; i < task.outputs.size(); ++i)
      inside_[task.outputs[i]] = {source.whole, source.offset + task.offsets[i]};
    return true;
  }
  // An output has memory of its own, so the input is written there instead.
  if (task.outputs.size() != 1 || bytes_of(input) != bytes_of(*task.outputs[0]) || !can_move(input)) return false;
  inside_[source.whole] = {task.outputs[0], 0};
  return true;
}

}  // namespace fastlite::fused
