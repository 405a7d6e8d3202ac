#include "steps/gemm/blockwise_step.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "base/error.h"
#include "steps/epilogue.h"
#include "steps/gemm/packing.h"
#include "steps/gemm/staging.h"
#include "steps/weights.h"

namespace fastlite::steps::gemm {
namespace {

constexpr int kBandRows = 2 * compute::kTilePixelsMultiple;
constexpr int kMostPanelChannels = 64;
constexpr std::array<float, 2 * kMostPanelChannels> kZeros{};

// Scales and sums are in the order in which they are read: by panel, then block, then channel.
struct BlockwiseWeights {
  Buffer panels;
  std::vector<float> scales;
  std::vector<int32_t> sums;
};

Filter block_filter(const ir::Op& op) {
  const ir::Tensor& weights = op.input(1);
  Filter filter{.type = weight_type(op.input(), weights),
                .channels = weights.shape[0],
                .channel_stride = weights.shape[1],
                .runs = {},
                .run_length = weights.quantization->block_size};
  for (int64_t start = 0; start < weights.shape[1]; start += filter.run_length) filter.runs.push_back(start);
  return filter;
}

std::shared_ptr<BlockwiseWeights> pack_blocks(const Packing& packing, const ir::Tensor& weights) {
  const Filter& filter = packing.filter();
  const Constant::Bytes stored = weights.constant->bytes();
  auto packed = std::make_shared<BlockwiseWeights>();
  packed->panels = Buffer(packing.bytes());
  packing.pack(stored.get(), packed->panels.data(), Buffer(packing.scratch_bytes()).data());
  const size_t blocks = filter.runs.size();
  packed->scales.resize(blocks * filter.channels + compute::kEpilogueSlack);
  packed->sums.resize(packed->scales.size());
  std::vector<int8_t> row(filter.depth());
  for (const Panel& panel : packing.panels()) {
    for (int channel = panel.channel; channel < panel.channel + panel.channels; ++channel) {
      read_weights(filter.type, stored.get(), {channel * filter.channel_stride, filter.depth()}, row.data());
      for (size_t block = 0; block < blocks; ++block) {
        const size_t at = panel.channel * blocks + block * panel.channels + (channel - panel.channel);
        const int8_t* first = row.data() + filter.runs[block];
        packed->sums[at] = std::accumulate(first, first + filter.run_length, 0);
        packed->scales[at] = weights.quantization->scales[channel * blocks + block];
      }
    }
  }
  return packed;
}

// Each block is a hybrid product of its own, whose residual is the sum of those before.
class BlockwiseStep final : public Step {
 public:
  BlockwiseStep(const ir::Op& op, const Geometry& geometry, ir::Clamp clamp, const Setup& setup, const Fusion& fusion)
      : rows_(geometry.y.outputs),
        threads_(ir::multiply_adds(op) >= 400'000 ? setup.threads : 1),
        epilogue_(op, clamp, setup, fusion),
        staging_(op, geometry, setup),
        packing_(block_filter(op), compute::Operands::kBytes),
        step_offsets_(packing_.step_offsets({packing_.filter().runs.begin(), packing_.filter().runs.end()})),
        weights_(packed<BlockwiseWeights>(op, 1, "blockwise", [&] { return pack_blocks(packing_, op.input(1)); })),
        staged_bytes_(staging_.scratch_bytes(std::min<int64_t>(rows_, kBandRows))) {
    if (const ir::Tensor* bias = optional_bias(op)) bias_type_ = bias->type;
    for (int row = 0; row < kBandRows; ++row) row_offsets_[row] = row * staging_.row_bytes();
  }

  size_t scratch_bytes() const override { return staged_bytes_; }
  bool reads(size_t input) const override { return input != 1; }

  void run(const ir::Arguments& arguments) override {
    const std::vector<Panel>& panels = packing_.panels();
    const auto count = static_cast<int64_t>(panels.size());
    std::array<compute::DynamicQuantization, kBandRows> quantizations;
    for (int64_t first = 0; first < rows_; first += kBandRows) {
      const Interval rows{first, std::min(first + kBandRows, rows_)};
      const std::byte* input =
          staging_.present(arguments.input<std::byte>(), rows, arguments.scratch, quantizations.data());
      arguments.pool.split(count, threads_ > 1 ? 1 : count, [&](int64_t begin, int64_t end, int /*thread*/) {
        for (int64_t i = begin; i < end; ++i) multiply(arguments, panels[i], input, rows, quantizations.data());
      });
    }
  }

 private:
  void multiply(const ir::Arguments& arguments, const Panel& panel, const std::byte* input, Interval rows,
                const compute::DynamicQuantization* quantizations) const {
    const auto pixels = static_cast<int>(rows.size());
    alignas(kAlignment) float totals[kBandRows][kMostPanelChannels];
    std::ranges::fill(totals[0], 0.0F);
    if (bias_type_)
      read_weights(*bias_type_, arguments.input<std::byte>(2), {panel.channel, panel.channels}, totals[0]);
    for (int row = 1; row < pixels; ++row) std::ranges::copy(totals[0], totals[row]);

    const size_t blocks = packing_.filter().runs.size();
    compute::Epilogue accumulate;
    accumulate.rule = compute::Epilogue::Rule::kHybrid;
    accumulate.residual_channels = panel.channels;
    accumulate.tiles_in_registers = true;
    accumulate.bias = kZeros.data();
    compute::Gemm gemm;
    gemm.input = input;
    gemm.pixel_offsets = row_offsets_.data();
    gemm.pixels = pixels;
    gemm.steps = static_cast<int>(step_offsets_.size() / std::max<size_t>(blocks, 1));
    gemm.channels = panel.channels;
    gemm.channel_terms = kZeros.data();
    gemm.epilogue = &accumulate;
    auto* output = reinterpret_cast<std::byte*>(totals);
    gemm.to = {output, sizeof(totals[0]), output, sizeof(totals[0]), quantizations, 1};
    const size_t block_bytes = static_cast<size_t>(gemm.steps) * panel.vectors * compute::cpu().vector_bytes;
    for (size_t block = 0; block < blocks; ++block) {
      const size_t at = panel.channel * blocks + block * panel.channels;
      accumulate.scales = weights_->scales.data() + at;
      accumulate.weight_sums = weights_->sums.data() + at;
      gemm.step_offsets = step_offsets_.data() + block * gemm.steps;
      gemm.weights = weights_->panels.data() + panel.offset + block * block_bytes;
      gemm.next_weights = gemm.weights + block_bytes;
      panel.kernel.run(gemm);
    }
    compute::finish_block(epilogue_.get(), {totals, kMostPanelChannels, pixels, panel.channel, panel.channels},
                          epilogue_.destination(arguments).from_pixel(rows.begin));
  }

  int64_t rows_;
  int threads_;
  Epilogue epilogue_;
  Staging staging_;
  Packing packing_;
  std::vector<ptrdiff_t> step_offsets_;
  std::shared_ptr<const BlockwiseWeights> weights_;
  size_t staged_bytes_;
  std::optional<DType> bias_type_;
  std::array<ptrdiff_t, kBandRows> row_offsets_{};
};

}  // namespace

std::unique_ptr<Step> make_blockwise_step(const ir::Op& op, const Geometry& geometry, ir::Clamp clamp,
                                          const Setup& setup, const Fusion& fusion) {
  FL_CHECK(op.input(1).constant, "weights that are quantized by blocks must be constant");
  return std::make_unique<BlockwiseStep>(op, geometry, clamp, setup, fusion);
}

}  // namespace fastlite::steps::gemm
