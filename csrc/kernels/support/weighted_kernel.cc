#include "kernels/support/weighted_kernel.h"

#include <cstring>

namespace fastlite::kernels {

void WeightedKernel::prepare(Node& node) {
  weights_.clear();
  computed_.clear();
  scratch_bytes_ = pack(node);
  node.request_scratch(scratch_bytes_);
}

const ir::Tensor* WeightedKernel::weights(const Node& node, int input) {
  const Tensor* tensor = input < 0 ? nullptr : node.optional_input(input);
  if (tensor == nullptr) return nullptr;
  const auto [entry, added] = weights_.try_emplace(input, *tensor);
  if (added && !tensor->constant) {
    entry->second.constant = std::make_shared<Constant>(Buffer(tensor->bytes));
    computed_.push_back(input);
  }
  return &entry->second;
}

bool WeightedKernel::reads(const Node& /*node*/, int input) const { return !weights_.contains(input); }

void WeightedKernel::eval(Node& node) {
  bool changed = false;
  for (const int input : computed_) {
    const Tensor& now = node.input(input);
    std::shared_ptr<const Constant>& packed = weights_[input].constant;
    if (std::memcmp(packed->bytes().get(), now.data, now.bytes) == 0) continue;
    packed = std::make_shared<Constant>(Buffer(now.data, now.bytes));
    changed = true;
  }
  if (changed)
    FL_CHECK(pack(node) <= scratch_bytes_, "its new weights need more than ", scratch_bytes_, " bytes of scratch");
  run(node);
}

}  // namespace fastlite::kernels
