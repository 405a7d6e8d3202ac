#include "ir/op.h"

#include <string_view>

#include "base/error.h"

namespace fastlite::ir {
namespace {

template <typename T>
size_t hash_of(const std::vector<T>& values) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
}

void append_key(std::string& key, const Tensor* tensor) {
  key += '|';
  if (tensor == nullptr) return;
  key += dtype_name(tensor->type);
  if (const Quantization& quantization = *tensor->quantization; !quantization.empty()) {
    key += text(":", hash_of(quantization.scales), ":", hash_of(quantization.zero_points), ":", quantization.axis);
  }
  if (tensor->constant) key += text("#", tensor->constant->id(), tensor->shape);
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

std::string weights_key(const Op& op) {
  std::string key = text(op.attributes.index());
  for (const Tensor* tensor : op.inputs) append_key(key, tensor);
  for (const Tensor* tensor : op.outputs) append_key(key, tensor);
  return key;
}

}  // namespace fastlite::ir
