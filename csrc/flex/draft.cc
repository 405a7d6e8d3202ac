#include "flex/draft.h"

#include <algorithm>

#include "core/tensor.h"

namespace fastlite::flex {

std::optional<Sizes> declared_sizes(const model::Tensor& tensor) {
  if (!tensor.shape_signature.empty()) return Sizes(tensor.shape_signature.begin(), tensor.shape_signature.end());
  if (tensor.shape.rank() == 0 && !tensor.has_rank && !tensor.constant) return std::nullopt;
  return Sizes(tensor.shape.begin(), tensor.shape.end());
}

void declare_sizes(model::Tensor& tensor, const Sizes& sizes) {
  Shape shape;
  for (const int64_t size : sizes) shape.push_back(size < 0 ? 1 : size);
  byte_size(tensor.type, shape);  // throws if no tensor can be so large
  tensor.shape = shape;
  tensor.has_rank = true;
  tensor.shape_signature.clear();
  for (const int64_t size : sizes) tensor.shape_signature.push_back(static_cast<int32_t>(std::max<int64_t>(size, -1)));
}

bool all_known(const std::optional<Sizes>& sizes) {
  return sizes && std::ranges::all_of(*sizes, [](int64_t size) { return size >= 0; });
}

Draft::Draft(Translated& whole, int index) : whole_(&whole), index_(index) { survey(); }

void Draft::survey() {
  writers_.assign(graph().tensors.size(), -1);
  readers_.assign(graph().tensors.size(), {});
  for (int index = 0; index < std::ssize(graph().operators); ++index) {
    for (const int output : node(index).outputs) writers_[output] = index;
    for (const int input : node(index).inputs) {
      if (input != model::kAbsent) readers_[input].push_back(index);
    }
  }
}

const model::Operator* Draft::writer(int tensor, std::string_view name, size_t inputs) const {
  if (writer(tensor) < 0) return nullptr;
  const model::Operator& op = node(writer(tensor));
  const bool complete = op.inputs.size() == inputs && std::ranges::count(op.inputs, model::kAbsent) == 0;
  return op.name == name && complete ? &op : nullptr;
}

bool Draft::is_output(int tensor) const { return std::ranges::count(graph().outputs, tensor) > 0; }

int Draft::input_position(int tensor) const {
  const std::vector<int>& inputs = graph().inputs;
  return std::ranges::count(inputs, tensor) == 1 ? static_cast<int>(std::ranges::find(inputs, tensor) - inputs.begin())
                                                 : -1;
}

std::optional<std::vector<int64_t>> Draft::integers(int index) const {
  if (index == model::kAbsent) return std::nullopt;
  const model::Tensor& stored = tensor(index);
  if (!stored.constant || !is_one_of(stored.type, DType::kInt32, DType::kInt64)) return std::nullopt;
  if (std::ranges::count(graph().inputs, index) > 0) return std::nullopt;
  Tensor values(index, stored);
  values.pin();
  return values.integers();
}

std::optional<int64_t> Draft::integer(int index) const {
  const auto values = integers(index);
  return values && values->size() == 1 ? std::optional(values->front()) : std::nullopt;
}

void Draft::insert(model::Operator op, int before) {
  inserted_[before].push_back(static_cast<int>(graph().operators.size()));
  graph().operators.push_back(std::move(op));
}

void Draft::note_origin(model::Operator& op, int index) const {
  op.origin_index = node(index).origin != nullptr ? node(index).origin_index : index;
  op.origin = &whole_->stored->subgraphs[index_].operators[op.origin_index];
}

void Draft::settle_order() {
  std::vector<int> order;
  for (const int index : graph().order) {
    if (const auto ahead = inserted_.find(index); ahead != inserted_.end()) {
      order.insert(order.end(), ahead->second.begin(), ahead->second.end());
    }
    order.push_back(index);
  }
  graph().order = std::move(order);
  inserted_.clear();
  survey();
}

}  // namespace fastlite::flex
