#include "steps/gemm/block_weights.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <vector>

#include "base/error.h"
#include "compute/gemm/gemm_operands.h"
#include "compute/simd/cpu.h"
#include "steps/gemm/constant_window.h"
#include "steps/step.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {
namespace {

int block_size(const ir::Tensor& weights) {
  return weights.quantization->block_size > 0 ? weights.quantization->block_size : weights.shape[1];
}

}  // namespace

std::shared_ptr<const BlockWeights> BlockWeights::of(const ir::Tensor& weights, Inputs inputs) {
  return packed<BlockWeights>({{}, {&weights}, {}}, 0, text("blocks ", static_cast<int>(inputs)),
                              [&] { return std::make_shared<BlockWeights>(weights, inputs); });
}

bool BlockWeights::has_whole_words(const ir::Tensor& weights) {
  return block_size(weights) % (32 / element_bits(weights.type)) == 0;
}

int BlockWeights::panel_channels() { return compute::kBlockPanelVectors * compute::cpu().vector_bytes / 4; }

BlockWeights::BlockWeights(const ir::Tensor& weights, Inputs inputs)
    : panel_channels_(panel_channels()), panels_(divide_up(weights.shape[0], panel_channels_)) {
  shape_.bits = has_whole_words(weights) ? static_cast<int>(element_bits(weights.type)) : 8;
  shape_.block_size = block_size(weights);
  shape_.blocks = weights.shape[1] / shape_.block_size;
  // Hybrid operators take bytes as signed, whatever the file calls them.
  pack_weights(weights, weights.type == DType::kUInt8 ? DType::kInt8 : weights.type);
  if (inputs != Inputs::kBytes && weights.type != DType::kFloat16) pack_scales(weights, inputs);
  if (inputs != Inputs::kFloats) sum_weights();
}

compute::BlockGemm BlockWeights::panel(int index) const {
  compute::BlockGemm gemm = shape_;
  gemm.weights = weights_.data() + index * panel_weight_bytes_;
  if (panel_scale_bytes_ > 0) gemm.scales = scales_.data() + index * panel_scale_bytes_;
  if (zero_points_.size() > 0)
    gemm.zero_points = zero_points_.as<float>() + ptrdiff_t{index} * shape_.blocks * panel_channels_;
  return gemm;
}

void BlockWeights::pack_weights(const ir::Tensor& weights, DType type) {
  const int lanes = panel_channels_ / compute::kBlockPanelVectors;
  const int words = shape_.blocks * shape_.block_words();
  const size_t row_bytes = size_t{4} * words;
  const bool is_stored_so = has_whole_words(weights);
  const Constant::Bytes stored = is_stored_so ? nullptr : weights.constant->bytes();
  ConstantWindow window(*weights.constant);
  std::vector<int8_t> padded(is_stored_so ? 0 : lanes * row_bytes + kReadSlack);
  const auto padded_row = [&](int64_t channel, int lane) {
    int8_t* row = padded.data() + lane * row_bytes;
    for (int64_t block = 0; block < shape_.blocks; ++block) {
      const WeightRun run{(channel * shape_.blocks + block) * shape_.block_size, shape_.block_size};
      read_weights(type, stored.get(), run, row + block * 4 * shape_.block_words());
    }
    return reinterpret_cast<const std::byte*>(row);
  };

  panel_weight_bytes_ = panel_channels_ * row_bytes;
  weights_ = Buffer(panels_ * panel_weight_bytes_);
  std::vector<const std::byte*> rows(lanes);
  for (int first = 0; first < panels_ * panel_channels_; first += lanes) {
    // Lanes without a channel repeat the last one, and are never stored.
    const int64_t channel = std::min(first, weights.shape[0] - 1);
    const int64_t count = std::min<int64_t>(lanes, weights.shape[0] - channel);
    const std::byte* own = is_stored_so ? window.show(channel * row_bytes, count * row_bytes) : nullptr;
    for (int lane = 0; lane < lanes; ++lane) {
      const int64_t row = std::min<int64_t>(lane, count - 1);
      rows[lane] = is_stored_so ? own + row * row_bytes : padded_row(channel + row, lane);
    }
    std::byte* column = weights_.data() + first / panel_channels_ * panel_weight_bytes_ + first % panel_channels_ * 4;
    compute::pack_rows(rows.data(), 1, {column, panel_channels_ * 4, words});
    if ((first + lanes) % panel_channels_ != 0) continue;
    compute::deal_weights(weights_.data() + first / panel_channels_ * panel_weight_bytes_, panel_weight_bytes_,
                          shape_.bits);
  }
}

void BlockWeights::pack_scales(const ir::Tensor& weights, Inputs inputs) {
  const Quantization& quantization = *weights.quantization;
  // Calls `store` with each scale's place in the panels, and its place in the quantization.
  const auto for_each_scale = [&](const auto& store) {
    for (int64_t channel = 0; channel < weights.shape[0]; ++channel) {
      const int64_t first = channel / panel_channels_ * shape_.blocks * panel_channels_ + channel % panel_channels_;
      for (int64_t block = 0; block < shape_.blocks; ++block) {
        store(first + block * panel_channels_, channel * shape_.blocks + block);
      }
    }
  };
  shape_.short_scales =
      std::ranges::all_of(quantization.scales, [](float scale) { return std::bit_cast<uint32_t>(scale) << 16 == 0; });
  panel_scale_bytes_ = size_t{shape_.short_scales ? 2U : 4U} * shape_.blocks * panel_channels_;
  scales_ = Buffer(panels_ * panel_scale_bytes_);
  if (shape_.short_scales) {
    for_each_scale([&, halves = scales_.as<uint16_t>()](int64_t to, int64_t from) {
      halves[to] = std::bit_cast<uint32_t>(quantization.scale(from)) >> 16;
    });
  } else {
    for_each_scale(
        [&, scales = scales_.as<float>()](int64_t to, int64_t from) { scales[to] = quantization.scale(from); });
  }
  if (inputs != Inputs::kFloats || std::ranges::all_of(quantization.zero_points, std::logical_not())) return;
  zero_points_ = Buffer(sizeof(float) * panels_ * shape_.blocks * panel_channels_);
  for_each_scale([&](int64_t to, int64_t from) {
    zero_points_.as<float>()[to] = static_cast<float>(quantization.zero_point(from));
  });
}

void BlockWeights::sum_weights() {
  const std::vector ones(static_cast<size_t>(shape_.blocks) * shape_.block_size + kReadSlack, std::byte{1});
  sums_ = Buffer(sizeof(float) * panels_ * panel_channels_);
  for (int index = 0; index < panels_; ++index) {
    compute::BlockGemm gemm = panel(index);
    gemm.input = ones.data();
    gemm.rows = 1;
    gemm.totals = sums_.as<float>() + index * panel_channels_;
    compute::multiply_blocks(gemm);
  }
}

}  // namespace fastlite::steps::gemm
