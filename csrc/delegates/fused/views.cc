#include "delegates/fused/views.h"

#include <algorithm>
#include <unordered_set>

namespace fastlite::fused {

// Every tensor is written once, so any two names for the same bytes agree for as long as both live.
Views::Views(const Graph& graph, std::vector<Task>& tasks) : graph_(graph) {
  for (Task& task : tasks) {
    for (const Tensor* output : task.outputs) writers_[output] = &task;
    if ((task.copy == Task::Copy::kJoin && join(task)) || (task.copy == Task::Copy::kCut && cut(task)))
      task.step = nullptr;
  }
  writers_.clear();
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

// A step may read past an input's end, and there another of its threads must not be writing.
bool Views::is_written_from(const Tensor& tensor, const Tensor& source) const {
  return std::ranges::any_of(writers_.at(place_of(tensor).whole)->inputs, [&](const Tensor* input) {
    return input != nullptr && place_of(*input).whole == place_of(source).whole;
  });
}

bool Views::join(const Task& task) {
  std::unordered_set<const Tensor*> distinct;
  for (const Tensor* part : task.inputs) {
    if (!can_move(*part) || !distinct.insert(place_of(*part).whole).second) return false;
  }
  for (size_t i = 1; i < task.inputs.size(); ++i) {
    if (is_written_from(*task.inputs[i], *task.inputs[i - 1])) return false;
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
