#include <cstring>

#include "base/fingerprint.h"
#include "kernels/support/checks.h"

namespace fastlite::kernels {
namespace {

enum Input { kSeeds, kItems, kWeights };

// Each seed gives one bit: the sign of the weighted sum of the items' hashes.
class LshProjection final : public Kernel {
 public:
  explicit LshProjection(const Node& node) {
    const std::string_view type = node.options().enumerator("type");
    sparse_ = type == "SPARSE";
    FL_CHECK(sparse_ || type == "DENSE", "its projection type is ", type, "; expected SPARSE or DENSE");
  }

  void infer(Node& node) override {
    node.expect_counts(2, 3, 1);
    const Tensor& seeds = node.input(kSeeds);
    expect_type(seeds, {DType::kFloat32}, "the seed tensor");
    expect_rank(seeds, 2, "the seed tensor");
    FL_CHECK(seeds.shape[1] <= 32, "the seeds have shape ", seeds.shape, "; a hash has at most 32 bits");
    const Shape& items = node.input(kItems).shape;
    FL_CHECK(items.rank() > 0 && items[0] > 0, "the input has shape ", items, "; expected at least one item");
    if (const Tensor* weights = node.optional_input(kWeights)) {
      expect_type(*weights, {DType::kFloat32}, "the weight tensor");
      expect_shape(*weights, {items[0]}, "the weight tensor");
    }
    expect_type(node.output(), {DType::kInt32}, "the output");
    node.output().shape = {sparse_ ? seeds.shape[0] : seeds.elements()};
  }

  void eval(Node& node) override {
    const Tensor& seeds = node.input(kSeeds);
    const int bits = seeds.shape[1];
    const float* seed = seeds.as<float>();
    auto* output = node.output().as<uint32_t>();
    for (int hash = 0; hash < seeds.shape[0]; ++hash) {
      // A sparse hash has its own number above its bits.
      auto signature = static_cast<uint32_t>(hash);
      for (int i = 0; i < bits; ++i) {
        const uint32_t bit = projection(node, *seed++) > 0 ? 1 : 0;
        signature = signature << 1 | bit;
        if (!sparse_) *output++ = bit;
      }
      if (sparse_) *output++ = signature;
    }
  }

 private:
  double projection(const Node& node, float seed) {
    const Tensor& items = node.input(kItems);
    const Tensor* weights = node.optional_input(kWeights);
    const size_t item_bytes = items.bytes / items.shape[0];
    key_.resize(sizeof seed + item_bytes);
    std::memcpy(key_.data(), &seed, sizeof seed);
    double sum = 0;
    for (int item = 0; item < items.shape[0]; ++item) {
      std::memcpy(key_.data() + sizeof seed, items.data + item * item_bytes, item_bytes);
      const auto hash = static_cast<double>(static_cast<int64_t>(fingerprint(key_)));
      sum += weights != nullptr ? weights->as<float>()[item] * hash : hash;
    }
    return sum;
  }

  bool sparse_;
  std::vector<std::byte> key_;  // not scratch, because the size of strings is known only in `eval`
};

const bool kRegistered = register_kernel<LshProjection>("LSH_PROJECTION", {.types = "any"});

}  // namespace
}  // namespace fastlite::kernels
