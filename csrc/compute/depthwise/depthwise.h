#pragma once

#include <cstddef>
#include <cstdint>

#include "base/window.h"
#include "compute/epilogue/epilogue.h"
#include "compute/simd/kernel_table.h"

// Depthwise convolution of one NHWC image, each output channel from the input channel of the same index.
namespace fastlite::compute {

struct Depthwise {
  enum class Input : uint8_t { kFloat, kBytes, kInt16 } input = Input::kFloat;
  Sliding y, x;
  int channels = 0;
  uint8_t flip = 0;                 // kBytes: an exclusive or with this makes a stored byte a DotByte
  IntegerRange weights{-128, 127};  // kBytes: less their zero point

  // DepthwisePlan sets these to say how its kernel wants the weights.
  enum class Layout : uint8_t {
    kPlain,
    kSweptQuads,  // a quad has the window's middle row again in its last byte
    kRowPairs,    // see RowPairLayout
  } layout = Layout::kPlain;
  int parts = 1;   // a weight is the sum of at most this many that the kernel can multiply by
  int period = 0;  // if any, quads lie across columns, and the channels repeat up to that many
};

inline constexpr int kLongestPeriod = 192;

// Some of the output. Its channels start at a multiple of a vector's 32-bit lanes.
struct DepthwiseRegion {
  Span rows, columns, channels;
};

struct DepthwiseOperands {
  const std::byte* input = nullptr;    // where pixel 0 would be; only the pixels that the region reads need exist
  const std::byte* weights = nullptr;  // packed by packing.h
  uint8_t padding = 0;                 // kBytes: the stored byte of a real zero
  const Epilogue* epilogue = nullptr;
  Destination to;  // for pixel 0
  std::byte* scratch = nullptr;
};

using DepthwiseKernel = void (*)(const Depthwise&, const DepthwiseOperands&, const DepthwiseRegion&);

// A region is worked through in pieces of at most this size, from top to bottom, so that the rows in use stay in the
// first cache.
struct DepthwisePlan {
  Depthwise depthwise;  // to pack the weights for
  const KernelId* id = nullptr;
  DepthwiseKernel kernel = nullptr;
  int columns = 0;
  int channels = 0;
  int row_multiple = 1;  // of the row counts that waste no work
  size_t scratch_bytes = 0;

  DepthwisePlan(const Depthwise& given, const Epilogue& epilogue);
  // The region has all the channels, and either one row or all the columns.
  void run(const DepthwiseOperands& operands, const DepthwiseRegion& region) const;
};

// The rest is shared by the kernels and the packing.

// The table in depthwise.cc says what each can do.
DepthwiseKernel float_tiles_kernel(const Depthwise& depthwise);
DepthwiseKernel byte_tiles_kernel(const Depthwise& depthwise);
DepthwiseKernel int16_tiles_kernel(const Depthwise& depthwise);
DepthwiseKernel one_window_kernel();
DepthwiseKernel float_sweep_kernel(const Window& window);
DepthwiseKernel wide_sweep_kernel(const Depthwise& depthwise);
DepthwiseKernel pair_sweep_kernel(const Window& window);  // null but on AVX2 and 64-bit ARM

// Whether sums become bytes by scaling, packing and a table alone.
inline bool only_packs_bytes(const Epilogue& epilogue) {
  return epilogue.in_registers && epilogue.rule == Epilogue::Rule::kScale;
}

// A tile is this many pixels of a row by one vector of channels.
inline constexpr int kDepthwiseTile = 8;

// Bytes are multiplied four input rows at a time: a "quad" holds those rows of an element in one 32-bit lane.
struct QuadLayout {
  int count;  // of quads under a window
  int step;   // rows of the window from one quad to the next

  // Windows of up to five rows get overlapping quads, whose last byte has no weight. Two output rows then share each
  // quad, and the second quad of one window is the first of a later one.
  explicit QuadLayout(int rows) : count(rows <= 3 ? 1 : rows <= 5 ? 2 : (rows + 3) / 4), step(rows <= 5 ? 2 : 4) {}
  bool overlaps() const { return step == 2; }
  int quad_of(int row) const { return overlaps() ? row / 3 : row / 4; }
  int byte_of(int row) const { return row - quad_of(row) * step; }
};

// Each vector of channels has a block of packed weights: these vectors, and then one for each tap.
inline constexpr int kFloatBlockHeader = 1;  // the bias
inline constexpr int kInt16BlockHeader = 2;  // the bias, in 64 bits
inline constexpr int kByteBlockHeader = 2;   // where the sums start; the count of parts in lane 0, and zeros

// The vectors in a block. For bytes the taps are the columns of each quad of each part.
inline ptrdiff_t block_vectors(const Depthwise& depthwise) {
  const ptrdiff_t columns = depthwise.x.size;
  if (depthwise.input == Depthwise::Input::kBytes) {
    return kByteBlockHeader + columns * QuadLayout(depthwise.y.size).count * depthwise.parts;
  }
  return (depthwise.input == Depthwise::Input::kFloat ? kFloatBlockHeader : kInt16BlockHeader) +
         columns * depthwise.y.size;
}

// What the pair sweep multiplies at once, for each channel: four rows as bytes, or two as bytes or as int16s.
enum class RowOperand : uint8_t { kByteQuads, kBytePairs, kWidePairs };

// The pair sweep has a block for each two vectors of channels, and the last block overlaps the one before. After the
// header come the parts. At stride 1, a part has the window twice: the lower output row reads the same operands as the
// upper, with its weights a row further down.
struct RowPairLayout {
  static constexpr int kHeader = 3;  // two vectors where the sums start; the count of parts in lane 0
  int size;
  int stride;
  RowOperand operand;

  static RowPairLayout of(const Window& window) {
    const RowOperand without_dot = kDotByteLift == 0 ? RowOperand::kBytePairs : RowOperand::kWidePairs;
    return {window.size, window.stride, cpu().byte_dot ? RowOperand::kByteQuads : without_dot};
  }
  static int parts(const int32_t* block, int lanes) { return block[(kHeader - 1) * lanes]; }

  constexpr IntegerRange factors() const {
    if (operand == RowOperand::kWidePairs) return {-255, 255};
    return {operand == RowOperand::kBytePairs ? -127 : -128, 127};
  }
  constexpr int operand_rows() const { return operand == RowOperand::kByteQuads ? 4 : 2; }
  constexpr int operand_vectors() const { return operand == RowOperand::kBytePairs ? 1 : 2; }
  constexpr int operands() const { return size / operand_rows() + 1; }  // in a column
  constexpr int copies() const { return stride == 1 ? 2 : 1; }
  constexpr int first_vector(int copy, int column) const {
    return (column * copies() + copy) * operands() * operand_vectors();
  }
  constexpr int part_vectors() const { return first_vector(0, size); }
  constexpr int block_vectors(int parts) const { return kHeader + parts * part_vectors(); }
};

}  // namespace fastlite::compute
