#include "kernels/weights.h"

#include <cstring>
#include <utility>

namespace fastlite::kernels {
namespace {

using Constants = std::vector<std::shared_ptr<const Constant>>;

class Rearranger final : public Constant::Source {
 public:
  Rearranger(Constants sources, size_t bytes, Rearrangement rearrangement)
      : sources_(std::move(sources)), bytes_(bytes), rearrangement_(std::move(rearrangement)) {}

  Constant::Bytes read() override {
    std::vector<Constant::Bytes> held;
    std::vector<const std::byte*> data;
    for (const auto& source : sources_) data.push_back(source ? held.emplace_back(source->bytes()).get() : nullptr);
    Buffer result(bytes_);
    rearrangement_(data, result.data());
    return Constant::share(std::move(result));
  }

  bool retire(const std::byte* /*bytes*/) override {
    for (const auto& source : sources_) {
      if (source) source->release();
    }
    return true;
  }

 private:
  Constants sources_;
  size_t bytes_;
  Rearrangement rearrangement_;
};

}  // namespace

std::shared_ptr<const Constant> rearranged(std::span<const ir::Tensor* const> sources, std::string key, size_t bytes,
                                           Rearrangement rearrangement) {
  Constants constants;
  const Constant* anchor = nullptr;
  for (const ir::Tensor* source : sources) {
    constants.push_back(source != nullptr ? source->constant : nullptr);
    key += source != nullptr ? text(" ", source->constant->id(), source->type, source->shape) : " absent";
    if (source != nullptr) anchor = source->constant.get();
  }
  FL_CHECK(anchor != nullptr, "its weights are missing");
  return anchor->derived<Constant>(key, [&] {
    return std::make_shared<Constant>(bytes, nullptr, std::make_unique<Rearranger>(constants, bytes, rearrangement));
  });
}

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
