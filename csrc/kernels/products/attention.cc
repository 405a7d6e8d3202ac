#include "kernels/products/attention.h"

#include <cmath>

#include "kernels/support/checks.h"
#include "kernels/support/inner_chain.h"
#include "model/custom_options.h"

namespace fastlite::kernels {
namespace {

enum Input { kQuery, kKey, kValue, kMask };

// Queries, keys and values are [batch, positions, heads, depth]. Consecutive query heads may share a key head.
class Attention final : public Kernel {
 public:
  explicit Attention(const model::CustomOptions& options)
      : scale_(static_cast<float>(options.real("scale", 0))),
        logit_cap_(static_cast<float>(options.real("logit_cap", 0))) {}

  void infer(Node& node) override {
    node.expect_counts(4, 1);
    for (const auto& [position, role] :
         {std::pair{kQuery, "the query"}, {kKey, "the key"}, {kValue, "the value"}, {kMask, "the mask"}}) {
      expect_type(node.input(position), {DType::kFloat32}, role);
      expect_rank(node.input(position), position == kMask ? 0 : 4, 4, role);
    }
    expect_type(node.output(), {DType::kFloat32}, "the output");
    const Shape& query = node.input(kQuery).shape;
    const Shape& key = node.input(kKey).shape;
    FL_CHECK(key[0] == query[0] && key[3] == query[3] && key.elements(1, 4) > 0 && query[2] % key[2] == 0,
             "a query of shape ", query, " does not fit a key of shape ", key);
    const int value_depth = node.input(kValue).shape[3];
    expect_shape(node.input(kValue), {key[0], key[1], key[2], value_depth}, "the value");
    logits_ = {query[0], query[2], query[1], key[1]};
    FL_CHECK(broadcast(logits_, node.input(kMask).shape) == logits_, "a mask of shape ", node.input(kMask).shape,
             " does not fit logits of shape ", logits_);
    node.output().shape = {query[0], query[1], query[2], value_depth};
  }

  void prepare(Node& node) override {
    chain_ = InnerChain(node.pool().threads());
    if (node.output().elements() == 0) return;
    const auto by_head = [&](const InnerChain::Value& value) { return chain_.transposed(value, {0, 2, 1, 3}); };
    const Shape& query = node.input(kQuery).shape;
    const int key_heads = node.input(kKey).shape[2];
    // The queries of the heads that share a key make one matrix.
    const auto grouped = [&](int columns) {
      return Shape{query[0], key_heads, int64_t{query[2]} / key_heads * query[1], columns};
    };

    const float scale = scale_ > 0 ? scale_ : 1 / std::sqrt(static_cast<float>(query[3]));
    const auto queries = by_head(chain_.scaled(InnerChain::input(node.input(kQuery)), scale));
    auto logits = chain_.binary(ir::BatchMatMul{.transpose_b = true}, queries.reshaped(grouped(query[3])),
                                by_head(InnerChain::input(node.input(kKey))), grouped(logits_[3]));
    if (logit_cap_ > 0) {
      logits = chain_.scaled(chain_.unary(ir::Unary{ir::Unary::Kind::kTanh}, chain_.scaled(logits, 1 / logit_cap_)),
                             logit_cap_);
    }
    logits = chain_.binary(ir::Binary{ir::Binary::Kind::kAdd}, logits.reshaped(logits_),
                           InnerChain::input(node.input(kMask)), logits_);
    const auto weights = chain_.unary(ir::Softmax{}, logits).reshaped(grouped(logits_[3]));
    const int value_depth = node.output().shape[3];
    const auto mixed =
        chain_.binary(ir::BatchMatMul{}, weights, by_head(InnerChain::input(node.input(kValue))), grouped(value_depth));
    chain_.transposed(mixed.reshaped({query[0], query[2], query[1], value_depth}), {0, 2, 1, 3});
    node.request_scratch(chain_.scratch_bytes());
  }

  void eval(Node& node) override { chain_.run(node); }

 private:
  float scale_;
  float logit_cap_;
  Shape logits_;
  InnerChain chain_;
};

const bool kRegistered =
    add_kernel(kAttentionName, [](const Node& node) { return make_attention(node.source().custom_options); },
               {.types = "float32", .custom = true});

}  // namespace

std::unique_ptr<Kernel> make_attention(std::span<const uint8_t> options) {
  return std::make_unique<Attention>(model::CustomOptions(options));
}

}  // namespace fastlite::kernels
