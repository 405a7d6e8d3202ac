#include "runtime/views.h"

#include <algorithm>
#include <exception>
#include <utility>

namespace fastlite::runtime {

std::shared_ptr<View> Views::open(const Tensor& tensor) {
  std::shared_ptr<View>& view = views_[tensor.index];
  if (!view || view->memory != tensor.owner || view->shape != tensor.shape) {
    view = std::make_shared<View>(View{tensor.owner, tensor.shape, false, std::nullopt});
  }
  return view;
}

bool Views::any_held(FunctionRef<bool(int)> test) const {
  return std::ranges::any_of(views_, [&](const auto& each) { return each.second.use_count() > 1 && test(each.first); });
}

void Views::protect(bool only_dynamic, FunctionRef<Tensor&(int)> find, FunctionRef<void()> change,
                    void (*on_expiry)()) {
  if (!only_dynamic) {
    std::erase_if(views_, [](const auto& each) { return each.second.use_count() == 1 && !each.second->input; });
  }
  // Meanwhile the tensors lie in copies of their memory.
  std::vector<int> moved;
  std::exception_ptr failure;
  try {
    for (const auto& [index, view] : views_) {
      if (view.use_count() == 1) continue;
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
    View& view = *views_[index];
    if (!tensor.owner || tensor.shape != view.shape) {
      view.expired = true;
      views_.erase(index);
      on_expiry();
    } else if (tensor.owner != view.memory) {
      std::copy_n(tensor.data, tensor.bytes, view.memory->data());
      tensor.owner = view.memory;
      tensor.data = tensor.owner->data();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void Views::copy_inputs(const Subgraph& graph, bool wanted) {
  for (const auto& [index, view] : views_) {
    if (wanted && view.use_count() > 1 && graph.input_position(index) >= 0) {
      const Tensor& input = graph.tensor(index);
      (view->input ? *view->input : view->input.emplace()).assign(input.data, input.data + input.bytes);
    } else {
      view->input.reset();
    }
  }
}

bool Views::inputs_differ(const Subgraph& graph) const {
  return std::ranges::any_of(views_, [&](const auto& each) {
    if (!each.second->input) return false;
    const Tensor& input = graph.tensor(each.first);
    return !std::ranges::equal(*each.second->input, std::span(input.data, input.bytes));
  });
}

}  // namespace fastlite::runtime
