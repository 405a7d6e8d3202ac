#include "runtime/views.h"

#include <algorithm>
#include <exception>
#include <utility>

namespace fastlite::runtime {

View& Views::open(const Tensor& tensor) {
  View& view = views_[tensor.index];
  if (view.memory != tensor.owner || view.shape != tensor.shape) view = {tensor.owner, tensor.shape, nullptr, {}};
  return view;
}

bool Views::any_held(FunctionRef<bool(int)> test) const {
  return std::ranges::any_of(views_, [&](const auto& each) { return each.second.is_held() && test(each.first); });
}

void Views::protect(bool only_dynamic, FunctionRef<Tensor&(int)> find, FunctionRef<void()> change) {
  if (!only_dynamic) {
    std::erase_if(views_, [](const auto& each) { return !each.second.is_held() && !each.second.input; });
  }
  // Meanwhile the tensors lie in copies of their memory.
  std::vector<int> moved;
  std::exception_ptr failure;
  try {
    for (const auto& [index, view] : views_) {
      if (!view.is_held()) continue;
      Tensor& tensor = find(index);
      if (only_dynamic && tensor.storage != Storage::kDynamic) continue;
      moved.push_back(index);
      tensor.owner = std::make_shared<Buffer>(tensor.data, tensor.bytes);
      tensor.data = tensor.owner->data();
    }
    change();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  for (const int index : moved) {
    Tensor& tensor = find(index);
    View& view = views_[index];
    if (!tensor.owner || tensor.shape != view.shape) {
      view.arrays->make_read_only();
      views_.erase(index);
    } else if (tensor.owner != view.memory) {
      std::copy_n(tensor.data, tensor.bytes, view.memory->data());
      tensor.owner = view.memory;
      tensor.data = tensor.owner->data();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void Views::copy_inputs(const Subgraph& graph, bool wanted) {
  for (auto& [index, view] : views_) {
    if (wanted && graph.input_position(index) >= 0 && view.is_held()) {
      const Tensor& input = graph.tensor(index);
      (view.input ? *view.input : view.input.emplace()).assign(input.data, input.data + input.bytes);
    } else {
      view.input.reset();
    }
  }
}

bool Views::inputs_differ(const Subgraph& graph) const {
  return std::ranges::any_of(views_, [&](const auto& each) {
    if (!each.second.input) return false;
    const Tensor& input = graph.tensor(each.first);
    return !std::ranges::equal(*each.second.input, std::span(input.data, input.bytes));
  });
}

}  // namespace fastlite::runtime
