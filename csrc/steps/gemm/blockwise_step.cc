#include "steps/gemm/blockwise_step.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "steps/epilogue.h"
#include "steps/gemm/block_weights.h"
#include "steps/gemm/staging.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {
namespace {

constexpr int kBandRows = 48;
constexpr int kMostPanelChannels = 64;
// Smaller weights stay in the cache even as bytes, where the plain product is quicker.
constexpr int64_t kFewestNarrowWeights = 1 << 18;
constexpr int kMostIntegerRows = 16;

// A hybrid product applies the scales while summing, which leaves the epilogue of float weights.
Epilogue make_epilogue(ir::Op op, FloatRange clamp, const Setup& setup, const Fusion& fusion) {
  const ir::Tensor weights{.shape = op.input(1).shape, .constant = nullptr};
  if (is_hybrid(op)) op.inputs[1] = &weights;
  return {op, clamp, setup, fusion};
}

class BlockwiseStep final : public Step {
 public:
  BlockwiseStep(const ir::Op& op, const Geometry& geometry, FloatRange clamp, const Setup& setup, const Fusion& fusion)
      : rows_(geometry.y.outputs),
        channels_(geometry.output_channels),
        hybrid_(is_hybrid(op)),
        threads_(ir::multiply_adds(op) >= 400'000 ? setup.threads : 1),
        epilogue_(make_epilogue(op, clamp, setup, fusion)),
        staging_(op, geometry, setup),
        weights_(packed<BlockWeights>(op, 1, "blocks ", [&] { return std::make_shared<BlockWeights>(op); })) {
    if (const ir::Tensor* bias = optional_bias(op)) bias_type_ = bias->type;
  }

  size_t scratch_bytes() const override {
    return std::min<int64_t>(rows_, kBandRows) * staging_.row_bytes() + kReadSlack;
  }
  bool reads(size_t input) const override { return input != 1; }

  void run(const ir::Arguments& arguments) override {
    const int panels = weights_->panels();
    std::array<compute::DynamicQuantization, kBandRows> quantizations;
    for (int64_t first = 0; first < rows_; first += kBandRows) {
      const Interval rows{first, std::min(first + kBandRows, rows_)};
      const std::byte* input =
          staging_.present(arguments.input<std::byte>(), rows, arguments.scratch, quantizations.data());
      compute::order_for_words(input, rows.size() * staging_.row_bytes(), weights_->bits(), arguments.scratch);
      arguments.pool.split(panels, threads_ > 1 ? 1 : panels, [&](int64_t begin, int64_t end, int /*thread*/) {
        for (auto i = static_cast<int>(begin); i < end; ++i) multiply(arguments, i, rows, quantizations.data());
      });
    }
  }

 private:
  void multiply(const ir::Arguments& arguments, int panel, Interval rows,
                const compute::DynamicQuantization* quantizations) const {
    alignas(kAlignment) std::byte totals[sizeof(float) * kBandRows * kMostPanelChannels];
    compute::BlockGemm gemm = weights_->panel(panel);
    gemm.input = arguments.scratch;
    gemm.row_bytes = staging_.row_bytes();
    gemm.rows = static_cast<int>(rows.size());
    gemm.totals = totals;
    compute::multiply_blocks(gemm);

    const int width = weights_->panel_channels();
    const int first = panel * width;
    const int channels = std::min(channels_ - first, width);
    if (hybrid_) {
      std::array<float, kMostPanelChannels> bias{};
      if (bias_type_) read_weights(*bias_type_, arguments.input<std::byte>(2), {first, channels}, bias.data());
      compute::dequantize_totals(gemm, quantizations, weights_->sums().as<float>() + first, bias.data());
    } else {
      add_channel_terms(gemm, bias_type_ ? arguments.input<uint32_t>(2) : nullptr, {first, first + channels});
    }
    compute::finish_block(epilogue_.get(), {totals, width, gemm.rows, first, channels},
                          epilogue_.destination(arguments).from_pixel(rows.begin));
  }

  // They wrap, as the kernels' sums do.
  void add_channel_terms(const compute::BlockGemm& gemm, const uint32_t* bias, Span channels) const {
    std::array<uint32_t, kMostPanelChannels> terms;
    for (int c = channels.begin; c < channels.end; ++c) {
      terms[c - channels.begin] =
          (bias != nullptr ? bias[c] : 0) - weights_->sums().as<uint32_t>()[c] * staging_.zero_point();
    }
    for (int row = 0; row < gemm.rows; ++row) {
      uint32_t* totals = static_cast<uint32_t*>(gemm.totals) + row * weights_->panel_channels();
      for (int c = 0; c < channels.size(); ++c) totals[c] += terms[c];
    }
  }

  int64_t rows_;
  int channels_;
  bool hybrid_;
  int threads_;
  Epilogue epilogue_;
  Staging staging_;
  std::shared_ptr<const BlockWeights> weights_;
  std::optional<DType> bias_type_;
};

}  // namespace

bool suits_blockwise_step(const ir::Op& op) {
  if (op.as<ir::FullyConnected>() == nullptr) return false;
  const ir::Tensor& weights = op.input(1);
  if (weights.quantization->block_size > 0) return true;
  const ir::Tensor* bias = optional_bias(op);
  // Integer products of many rows lose more by finishing apart from the tiles than they gain.
  const bool integers_suit = is_8bit(op.input().type) && weights.zero_point() == 0 &&
                             (bias == nullptr || bias->type == DType::kInt32) &&
                             op.output().elements() <= int64_t{kMostIntegerRows} * weights.shape[0];
  return (is_hybrid(op) || integers_suit) && element_bits(weights.type) < 8 && weights.constant &&
         weights.elements() >= kFewestNarrowWeights && weights.shape[1] <= compute::kLargestBlock &&
         BlockWeights::packed_bits(weights) < 8;
}

std::unique_ptr<Step> make_blockwise_step(const ir::Op& op, const Geometry& geometry, FloatRange clamp,
                                          const Setup& setup, const Fusion& fusion) {
  FL_CHECK(op.input(1).constant, "weights that are quantized by blocks must be constant");
  return std::make_unique<BlockwiseStep>(op, geometry, clamp, setup, fusion);
}

}  // namespace fastlite::steps::gemm
