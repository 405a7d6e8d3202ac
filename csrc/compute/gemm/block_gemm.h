#pragma once

#include <cstddef>

#include "compute/conversion/dynamic_quantization.h"

// Products of DotBytes and weights of 2, 4 or 8 bits that stay packed, with a scale for each block of their depth. Few
// rows wait for memory, so the time that they take is the weights' size.
namespace fastlite::compute {

inline constexpr int kBlockPanelVectors = 4;

// Some rows by one panel of channels.
struct BlockGemm {
  const std::byte* input = nullptr;  // as `order_for_words` leaves it
  ptrdiff_t row_bytes = 0;
  int rows = 0;
  // For each word of each block, the panel's vectors. A word holds consecutive weights, from its lowest bits up.
  const std::byte* weights = nullptr;
  int bits = 8;
  int blocks = 0;
  int block_size = 0;  // at most kLargestBlock; its last word is padded with zeros
  // For each block, the panel's scales: floats, or only their upper halves. Null for the int32 sums of one block.
  const std::byte* scales = nullptr;
  bool short_scales = false;
  void* totals = nullptr;  // for each row, the panel's vectors; aligned

  int block_words() const { return (block_size * bits + 31) / 32; }
};

// Past this, a block's sum might not fit 32 bits.
inline constexpr int kLargestBlock = 1 << 16;

void multiply_blocks(const BlockGemm& gemm);
// Makes the totals real values, given each row's quantization, and each channel's sum of real weights and bias.
void dequantize_totals(const BlockGemm& gemm, const DynamicQuantization* rows, const float* sums, const float* bias);

// Within each word's inputs, groups those whose weights have the same place in their bytes. It takes whole words, and
// `to` may be `from`.
void order_for_words(const std::byte* from, size_t count, int bits, std::byte* to);

}  // namespace fastlite::compute
