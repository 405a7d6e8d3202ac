#include "steps/gemm/block_weights.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "compute/gemm/gemm_operands.h"
#include "compute/simd/cpu.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {
namespace {

int block_size(const ir::Tensor& weights) {
  return weights.quantization->block_size > 0 ? weights.quantization->block_size : weights.shape[1];
}

}  // namespace

int BlockWeights::packed_bits(const ir::Tensor& weights) {
  const auto bits = static_cast<int>(element_bits(weights.type));
  return block_size(weights) % (32 / bits) == 0 ? bits : 8;
}

BlockWeights::BlockWeights(const ir::Op& op)
    : panel_channels_(compute::kBlockPanelVectors * compute::cpu().vector_bytes / 4),
      panels_(divide_up(op.input(1).shape[0], panel_channels_)) {
  const ir::Tensor& weights = op.input(1);
  shape_.bits = packed_bits(weights);
  shape_.block_size = block_size(weights);
  shape_.blocks = weights.shape[1] / shape_.block_size;
  pack_weights(weights, weight_type(op.input(), weights));
  if (op.input().type == DType::kFloat32) pack_scales(weights);
  sum_weights();
}

compute::BlockGemm BlockWeights::panel(int index) const {
  compute::BlockGemm gemm = shape_;
  gemm.weights = weights_.data() + index * panel_weight_bytes_;
  if (panel_scale_bytes_ > 0) gemm.scales = scales_.data() + index * panel_scale_bytes_;
  return gemm;
}

void BlockWeights::pack_weights(const ir::Tensor& weights, DType type) {
  const int lanes = panel_channels_ / compute::kBlockPanelVectors;
  const int words = shape_.blocks * shape_.block_words();
  const size_t row_bytes = size_t{4} * words;
  const Constant::Bytes stored = weights.constant->bytes();
  const bool is_stored_so = shape_.block_size % (32 / element_bits(type)) == 0;
  std::vector<int8_t> padded(is_stored_so ? 0 : lanes * row_bytes + kReadSlack);
  const auto words_of = [&](int64_t channel, int lane) {
    if (is_stored_so) return stored.get() + channel * row_bytes;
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
    for (int lane = 0; lane < lanes; ++lane) rows[lane] = words_of(std::min(first + lane, weights.shape[0] - 1), lane);
    std::byte* column = weights_.data() + first / panel_channels_ * panel_weight_bytes_ + first % panel_channels_ * 4;
    compute::pack_rows(rows.data(), 1, {column, panel_channels_ * 4, words});
  }
}

void BlockWeights::pack_scales(const ir::Tensor& weights) {
  const Quantization& quantization = *weights.quantization;
  shape_.short_scales =
      std::ranges::all_of(quantization.scales, [](float scale) { return std::bit_cast<uint32_t>(scale) << 16 == 0; });
  panel_scale_bytes_ = size_t{shape_.short_scales ? 2U : 4U} * shape_.blocks * panel_channels_;
  scales_ = Buffer(panels_ * panel_scale_bytes_);
  size_t index = 0;
  for (int first = 0; first < weights.shape[0]; first += panel_channels_) {
    for (int block = 0; block < shape_.blocks; ++block) {
      for (int channel = first; channel < first + panel_channels_; ++channel, ++index) {
        const float scale =
            quantization.scale(int64_t{std::min(channel, weights.shape[0] - 1)} * shape_.blocks + block);
        if (shape_.short_scales) {
          scales_.as<uint16_t>()[index] = std::bit_cast<uint32_t>(scale) >> 16;
        } else {
          scales_.as<float>()[index] = scale;
        }
      }
    }
  }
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
