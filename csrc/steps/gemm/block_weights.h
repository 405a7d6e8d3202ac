#pragma once

#include <cstddef>

#include "base/buffer.h"
#include "compute/gemm/block_gemm.h"
#include "ir/op.h"

namespace fastlite::steps::gemm {

// The constant weights of a FullyConnected, packed for compute::multiply_blocks. Without blocks of their own,
// each channel is one. Only a hybrid product takes the scales while summing.
class BlockWeights {
 public:
  explicit BlockWeights(const ir::Op& op);

  // The bits that a weight takes once packed: its own, if each block is whole words.
  static int packed_bits(const ir::Tensor& weights);

  int bits() const { return shape_.bits; }
  int panels() const { return panels_; }
  int panel_channels() const { return panel_channels_; }
  // All but the inputs and the totals.
  compute::BlockGemm panel(int index) const;
  // The totals for inputs of 1, to the end of the last panel.
  const Buffer& sums() const { return sums_; }

 private:
  void pack_weights(const ir::Tensor& weights, DType type);
  void pack_scales(const ir::Tensor& weights);
  void sum_weights();

  compute::BlockGemm shape_;
  int panel_channels_;
  int panels_;
  size_t panel_weight_bytes_ = 0;
  size_t panel_scale_bytes_ = 0;
  Buffer weights_, scales_, sums_;
};

}  // namespace fastlite::steps::gemm
