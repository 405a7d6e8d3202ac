#include "kernels/products/attention.h"

#include <cmath>
#include <optional>
#include <utility>

#include "compute/movement/strided_copy.h"
#include "kernels/support/checks.h"
#include "kernels/support/lowered_kernel.h"
#include "model/custom_options.h"

namespace fastlite::kernels {
namespace {

enum Input { kQuery, kKey, kValue, kMask };

// Queries, keys and values are [batch, positions, heads, depth]. Consecutive query heads may share a key head.
class Attention final : public LoweredKernel {
 public:
  explicit Attention(const model::CustomOptions& options)
      : scale_(static_cast<float>(options.real("scale", 0))),
        logit_cap_(static_cast<float>(options.real("logit_cap", 0))) {}

  void infer(Node& node) override {
    node.expect_counts(3, 4, 1);
    for (const auto& [position, role] : {std::pair{kQuery, "the query"}, {kKey, "the key"}, {kValue, "the value"}}) {
      expect_type(node.input(position), {DType::kFloat32}, role);
      expect_rank(node.input(position), 4, role);
    }
    expect_type(node.output(), {DType::kFloat32}, "the output");
    const Shape& query = node.input(kQuery).shape;
    const Shape& key = node.input(kKey).shape;
    FL_CHECK(key[0] == query[0] && key[3] == query[3] && key.elements(1, 4) > 0 && query[2] % key[2] == 0,
             "a query of shape ", query, " does not fit a key of shape ", key);
    const int value_depth = node.input(kValue).shape[3];
    expect_shape(node.input(kValue), {key[0], key[1], key[2], value_depth}, "the value");
    if (const Tensor* mask = node.optional_input(kMask)) {
      expect_type(*mask, {DType::kFloat32}, "the mask");
      const Shape logits{query[0], query[2], query[1], key[1]};
      FL_CHECK(broadcast(logits, mask->shape) == logits && mask->shape.from_end(0) == key[1], "a mask of shape ",
               mask->shape, " does not fit logits of shape ", logits);
    }
    node.output().shape = {query[0], query[1], query[2], value_depth};
  }

  std::optional<ir::Op> lower(const Node& node) const override {
    const Shape& query = node.input(kQuery).shape;
    const Shape& key = node.input(kKey).shape;
    const Tensor* mask = node.optional_input(kMask);
    const Shape mask_shape = (mask != nullptr ? mask->shape : Shape{}).padded_to(4);
    const compute::Strides q = compute::dense_strides(query);
    const compute::Strides k = compute::dense_strides(key);
    const compute::Strides v = compute::dense_strides(node.input(kValue).shape);
    const compute::Strides out = compute::dense_strides(node.output().shape);
    const auto m = [&](int axis) { return mask_shape[axis] > 1 ? mask_shape.elements(axis + 1, 4) : 0; };
    const int group = query[2] / key[2];
    const float scale = scale_ > 0 ? scale_ : 1 / std::sqrt(static_cast<float>(query[3]));
    const ir::Attention attention{.rows = {{query[0], {q[0], k[0], v[0], 0, m(0), out[0]}},
                                           {key[2], {group * q[2], k[2], v[2], 0, group * m(1), group * out[2]}},
                                           {group, {q[2], 0, 0, 0, m(1), out[2]}},
                                           {query[1], {q[1], 0, 0, 0, m(2), out[1]}}},
                                  .positions = key[1],
                                  .depth = key[3],
                                  .value_depth = node.output().shape[3],
                                  .keys = {k[1], 1},
                                  .values = {v[1], 1},
                                  .scale = logit_cap_ > 0 ? scale / logit_cap_ : scale,
                                  .cap = logit_cap_ > 0 ? logit_cap_ : 0};
    return make_op(node, attention, {kQuery, kKey, kValue, -1, kMask});
  }

 private:
  float scale_;
  float logit_cap_;
};

const bool kRegistered =
    add_kernel(kAttentionName, [](const Node& node) { return make_attention(node.source().custom_options); },
               {.types = "float32", .custom = true});

}  // namespace

std::unique_ptr<Kernel> make_attention(std::span<const uint8_t> options) {
  return std::make_unique<Attention>(model::CustomOptions(options));
}

}  // namespace fastlite::kernels
