#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/buffer.h"
#include "compute/gemm/block_gemm.h"
#include "ir/tensor.h"

namespace fastlite::steps::gemm {

// Constant weights of [channels, depth], packed for compute::BlockGemm. Without blocks of their own, each channel is
// one.
class BlockWeights {
 public:
  // What they will multiply. Only products with real outputs take the scales while summing.
  enum class Inputs : uint8_t { kBytes, kHybrid, kFloats };

  // Shared with other plans; the stored bytes are then released.
  static std::shared_ptr<const BlockWeights> of(const ir::Tensor& weights, Inputs inputs);
  BlockWeights(const ir::Tensor& weights, Inputs inputs);

  // Otherwise each weight takes a byte.
  static bool has_whole_words(const ir::Tensor& weights);
  static int panel_channels();

  // All but the inputs and the totals.
  compute::BlockGemm panel(int index) const;
  // The totals for inputs of 1, to the end of the last panel; not for kFloats.
  const Buffer& sums() const { return sums_; }

 private:
  void pack_weights(const ir::Tensor& weights, DType type);
  void pack_scales(const ir::Tensor& weights, Inputs inputs);
  void sum_weights();

  compute::BlockGemm shape_;
  int panel_channels_;
  int panels_;
  size_t panel_weight_bytes_ = 0;
  size_t panel_scale_bytes_ = 0;
  Buffer weights_, scales_, zero_points_, sums_;
};

}  // namespace fastlite::steps::gemm
