#include "ir/op.h"

#include <string_view>

namespace fastlite::ir {
namespace {

template <typename T>
size_t hash_of(const SharedArray<T>& values) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
}

void add_tensor(Key& key, const Tensor* tensor) {
  key.add(tensor != nullptr);
  if (tensor == nullptr) return;
  const Quantization& quantization = *tensor->quantization;
  key.add({tensor->type, hash_of(quantization.scales), hash_of(quantization.zero_points), quantization.axis});
  key.add(tensor->constant ? Key{tensor->constant->id(), tensor->shape} : Key{uint64_t{0}});
}

}  // namespace

int64_t multiply_adds(const Op& op) {
  const auto per_filter = [&] { return op.input(1).shape.elements(1, op.input(1).shape.rank()); };
  if (op.as<Conv>() != nullptr) return op.output().elements() * per_filter();
  if (op.as<FullyConnected>() != nullptr) return op.output().elements() * op.input(1).shape.from_end(0);
  if (op.as<DepthwiseConv>() != nullptr) return op.output().elements() * op.input(1).shape.elements(1, 3);
  if (op.as<TransposeConv>() != nullptr) return op.input().elements() * op.input(1).shape.elements(0, 3);
  if (const auto* product = op.as<BatchMatMul>()) {
    return op.output().elements() * op.input().shape.from_end(product->transpose_a ? 1 : 0);
  }
  return 0;
}

Key weights_key(const Op& op) {
  Key key{op.attributes.index(), op.inputs.size()};
  for (const Tensor* tensor : op.inputs) add_tensor(key, tensor);
  for (const Tensor* tensor : op.outputs) add_tensor(key, tensor);
  return key;
}

}  // namespace fastlite::ir
