#pragma once

#include <cstddef>
#include <cstdint>

#include "compute/conversion/dynamic_quantization.h"

// Products with weights that stay narrow: integers of 2, 4 or 8 bits with a scale for each block of their depth, or
// float16. Few rows wait for memory, so the time that they take is the weights' size.
namespace fastlite::compute {

inline constexpr int kBlockPanelVectors = 4;

// Some rows by one panel of channels.
struct BlockGemm {
  const std::byte* input = nullptr;
  ptrdiff_t row_bytes = 0;
  int rows = 0;
  // For each word of each block, the panel's vectors. A word holds consecutive weights, as `deal_weights` leaves them.
  const std::byte* weights = nullptr;
  int bits = 8;  // 16 for float16
  int blocks = 0;
  int block_size = 0;  // at most kLargestBlock; its last word is padded with zeros
  // For each block, the panel's scales: floats, or only their upper halves. Null for the plain sums of one block.
  const std::byte* scales = nullptr;
  bool short_scales = false;
  const float* zero_points = nullptr;  // as the scales, for float inputs; may be null
  void* totals = nullptr;              // for each row, the panel's vectors; aligned

  int block_words() const { return (block_size * bits + 31) / 32; }
};

// Past this, a block's sum might not fit 32 bits.
inline constexpr int kLargestBlock = 1 << 16;

// Deals each word's weights of 2 or 4 bits to its bytes in turn, so that those at one place in their bytes meet four
// consecutive inputs. It takes whole vectors.
void deal_weights(std::byte* words, size_t bytes, int bits);

// For inputs of DotBytes.
void multiply_blocks(const BlockGemm& gemm);
// Makes its totals real values, given each row's quantization, and each channel's total for inputs of 1 and its bias.
void dequantize_totals(const BlockGemm& gemm, const DynamicQuantization* rows, const float* sums, const float* bias);

// For float inputs, where weights have 4 bits or more and blocks are whole words. Totals start from the panel's bias.
void multiply_widened(const BlockGemm& gemm, const float* bias);

}  // namespace fastlite::compute
