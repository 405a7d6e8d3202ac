#pragma once

#include <cstddef>
#include <cstdint>

#include "compute/epilogue/epilogue.h"

// The inner loops of every dense product. Depth is counted in 32-bit words: a float, four bytes or two bfloat16s. At
// each step a tile of pixels by vectors of channels gains the products of one word of each pixel's input. Two tables
// say where those words lie, so convolutions need no copy of their windows.
//
// With a `split` over 1 a step takes that many consecutive words, and each channel has as many adjacent lanes, which
// are summed at the end. That fills the vectors when the channels alone would not.
namespace fastlite::compute {

enum class Operands : uint8_t {
  kFloat,
  kBytes,     // DotByte inputs and int8 weights
  kBFloat16,  // only where cpu().bfloat16_dot
};

constexpr int operand_size(Operands operands) {
  return operands == Operands::kBytes ? 1 : operands == Operands::kBFloat16 ? 2 : 4;
}

// Some pixels by one panel of channels.
struct Gemm {
  const std::byte* input = nullptr;
  const ptrdiff_t* pixel_offsets = nullptr;  // bytes from `input`
  const ptrdiff_t* step_offsets = nullptr;   // bytes from a pixel's origin
  int pixels = 0;
  int steps = 0;
  const std::byte* weights = nullptr;       // for each step, the panel's vectors
  ptrdiff_t weight_gap = 0;                 // floats between two steps' weights; only for kFloat without a split
  const std::byte* next_weights = nullptr;  // to fetch meanwhile
  bool streams_weights = false;             // they are far too many for the cache
  int channel = 0;
  int channels = 0;
  const void* channel_terms = nullptr;   // where the sums start, from channel 0 on and with kEpilogueSlack
  const int32_t* pixel_terms = nullptr;  // added to integer sums; may be null
  const Epilogue* epilogue = nullptr;
  Destination to;
};

using GemmKernel = void (*)(const Gemm&);  // null for a shape that does not exist

inline constexpr int kMaxPanelVectors = 4;
// The pixels in every kernel's tile divide this.
inline constexpr int kTilePixelsMultiple = 24;

// For a given split, kernels exist for all counts of vectors up to some limit, which may be 0.
GemmKernel float_gemm_kernel(int split, int vectors);
GemmKernel bfloat16_gemm_kernel(int split, int vectors);
GemmKernel byte_gemm_kernel(int split, int vectors);

inline GemmKernel gemm_kernel(Operands operands, int split, int vectors) {
  if (operands == Operands::kBFloat16) return bfloat16_gemm_kernel(split, vectors);
  return operands == Operands::kBytes ? byte_gemm_kernel(split, vectors) : float_gemm_kernel(split, vectors);
}

}  // namespace fastlite::compute
