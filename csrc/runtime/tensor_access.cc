#include <algorithm>

#include "core/errors.h"
#include "runtime/engine.h"

namespace fastlite::runtime {
namespace {

bool is_computed(const model::Subgraph& graph, int index) {
  return std::ranges::any_of(graph.operators,
                             [&](const model::Operator& op) { return std::ranges::count(op.outputs, index) > 0; });
}

}  // namespace

void Engine::check_type(const Tensor& tensor, const Value& value) {
  if (value.holds(tensor.type)) return;
  reject("Cannot set tensor: Got value of type ", value.type_name(), " but expected type ", tensor.type, " for ",
         describe(tensor));
}

void Engine::check_shape(const Tensor& tensor, const Shape& shape, const Value& value) {
  if (value.has_shape(shape)) return;
  reject("Cannot set tensor: Dimension mismatch. Got shape ", value.shape(), " but expected ", shape, " for ",
         describe(tensor));
}

void Engine::set(Subgraph& graph, int64_t index, const Value& value) {
  Tensor& target = tensor(graph, index);
  if (target.constant) reject("Cannot set tensor: ", describe(target), " is a constant");
  check_type(target, value);
  const Shape& shape = graph.allocated() ? target.shape : graph.shape(target.index);
  check_shape(target, shape, value);
  if (role(graph, target.index) == Role::kIntermediate && is_computed(graph.source(), target.index)) {
    reject("Cannot set tensor: ", describe(target), " is computed by the model, and is not an input");
  }
  if (!owns_memory(target) || (!graph.allocated() && shape != target.shape)) {
    reject("Cannot set tensor: ", describe(target), " is unallocated. Try calling allocate_tensors() first");
  }
  if (target.storage == Storage::kDynamic && target.type != DType::kString) target.resize(Shape(shape));
  if (role(graph, target.index) != Role::kOutput && obstacle_.empty()) obstacle_ = kInputsChanged;
  value.copy_to(target);
  if (std::map<int, Lent>& lent = records_[graph.index()].lent; !lent.empty()) lent.erase(target.index);
}

std::pair<const Tensor&, View*> Engine::view(int64_t index) {
  const Tensor& found = get(subgraph(), index);
  if (!is_viewable(found.type)) {
    reject("NumPy cannot view ", describe(found), " of type ", found.type, "; use get_tensor() and set_tensor()");
  }
  if (found.storage == Storage::kDynamic && found.bytes < bytes_of(found)) {
    reject("The size of ", describe(found), " depends on the data; call invoke() first");
  }
  if (found.constant || !found.owner) return {found, nullptr};
  View& view = views_.open(found);
  const bool repeatable = last_graph_ == &subgraph() && obstacle_.empty() && !context().settings.preserve_all_tensors;
  if (repeatable && !view.input && role(subgraph(), found.index) == Role::kInput) {
    view.input.emplace(found.data, found.data + found.bytes);
  }
  return {found, &view};
}

void Engine::protect_views(const Subgraph& graph, bool only_dynamic, FunctionRef<void()> change) {
  if (graph.index() != 0 || views_.empty()) return change();
  const auto find = [&](int index) -> Tensor& {
    Tensor* recovered = owns_memory(graph.tensor(index)) ? nullptr : records_[0].intermediates.find(index);
    return recovered != nullptr ? *recovered : graph.tensor(index);
  };
  views_.protect(only_dynamic, find, change);
}

void Engine::require_reclaimed(Subgraph& graph, int index) {
  if (reclaim(graph, index)) return;
  reject("The value of ", describe(graph.tensor(index)),
         " was in an array of an earlier signature call, which used it "
         "in place. Set it again, or pass experimental_preserve_all_tensors=True to keep copies");
}

const Tensor& Engine::get(Subgraph& graph, int64_t index) {
  const Tensor& found = tensor(graph, index);
  if (found.constant) return found;
  if (!records_[graph.index()].lent.empty()) require_reclaimed(graph, found.index);
  const bool always_kept = role(graph, found.index) != Role::kIntermediate || context().settings.preserve_all_tensors;
  if (owns_memory(found) && (always_kept || records_[graph.index()].invoked)) return found;
  if (found.elements() == 0 && found.type != DType::kString && !is_computed(graph.source(), found.index)) return found;
  if (always_kept && !graph.allocated()) {
    reject("Tensor data is null for ", describe(found), ". Run allocate_tensors() first");
  }
  return recover(graph, found.index);
}

std::string_view Engine::obstacle(const Subgraph& graph) {
  if (!records_[graph.index()].invoked) return "no invoke() has computed it since allocation";
  if (last_graph_ != &graph) return "another subgraph has run since";
  if (state_version(context()) != state_version_) return kStateChanged;
  return obstacle_.empty() && (!graph.allocated() || views_.inputs_differ(graph)) ? kInputsChanged : obstacle_;
}

const Tensor& Engine::recover(Subgraph& graph, int index) {
  Intermediates& intermediates = records_[graph.index()].intermediates;
  if (intermediates.find(index) == nullptr || !intermediates.remembers()) {
    const std::string name = describe(graph.tensor(index));
    const auto refuse = [&](std::string_view cause) {
      reject("Intermediate ", name, " has no value: ", cause,
             ". Pass experimental_preserve_all_tensors=True to keep every tensor of each invoke()");
    };
    if (!is_computed(graph.source(), index)) reject("Tensor data is null: no node computes ", name);
    if (const std::string_view cause = obstacle(graph); !cause.empty()) refuse(cause);
    host_.log(text("Computing intermediate ", name, " again, as each read after an invoke will"));
    try {
      host_.run_long([&] { intermediates.add(graph, index); });
    } catch (const UnsupportedError&) {
      refuse("it lies inside a delegate's partition, and no builtin kernel can compute it");
    }
  }
  compute_intermediates(graph);
  return *intermediates.find(index);
}

void Engine::compute_intermediates(const Subgraph& graph) {
  protect_views(graph, true, [&] { host_.run_long([&] { records_[graph.index()].intermediates.compute(); }); });
}

}  // namespace fastlite::runtime
