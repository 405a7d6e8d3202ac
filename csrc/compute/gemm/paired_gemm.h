#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "compute/epilogue/epilogue.h"

// Float products for processors whose adders work beside their multipliers: only where cpu().separate_adders. Since
//   x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1,
// and the last two terms belong to a pixel or to a channel alone, two additions can stand in for a multiplication. Each
// step takes such a pair and one plain product, which keeps all four units busy.
//
// That is accurate only if x and w are alike in size. So rows of both are "balanced": multiplied by a factor for each
// place along the depth, and then by a power of two if their mean square is far from 1.
namespace fastlite::compute {

inline constexpr int kPairedLanes = 16;
inline constexpr int kChunkFloats = 3 * kPairedLanes;
// Rows are balanced and multiplied in groups, so their arrays need room for a multiple of this many.
inline constexpr int kPairedRowMultiple = 24;

// Up to kChunkFloats consecutive values of a row, cut into three parts, each of which is balanced into a vector.
struct Chunk {
  ptrdiff_t offset = 0;              // bytes from the row's origin
  std::array<int32_t, 3> lengths{};  // the first is the longest
};

struct BalancedRows {
  float* values = nullptr;     // aligned: by chunk, then row
  ptrdiff_t chunk_stride = 0;  // in floats
  float* scales = nullptr;     // that undo the powers of two
  float* pair_sums = nullptr;  // of the products of the first two parts, negated

  BalancedRows from_row(int row) const {
    return {values + row * kChunkFloats, chunk_stride, scales + row, pair_sums + row};
  }
};

struct RowSource {
  const std::byte* base = nullptr;
  std::span<const ptrdiff_t> row_offsets;
  std::span<const Chunk> chunks;
  const float* factors = nullptr;  // kChunkFloats for each chunk
  int depth = 0;
};

void balance_rows(const RowSource& from, const BalancedRows& to);

// Adds the squares of a balanced row's values to `squares`, which has kChunkFloats for each chunk.
void add_squares(const float* row, size_t chunks, ptrdiff_t chunk_stride, float* squares);

struct RowSpread {
  float magnitudes = 0;  // their sum
  float squares = 0;
  int nonzeros = 0;
};
RowSpread measure_spread(const float* row, size_t chunks, ptrdiff_t chunk_stride);

// Some balanced pixels by a panel of two or three vectors of balanced channels.
struct PairedGemm {
  BalancedRows inputs;
  int pixels = 0;
  std::span<const ptrdiff_t> step_offsets;  // in floats: where pixel 0 has each step's first part
  const float* weights = nullptr;           // aligned: by step, then part, then vector
  const float* next_weights = nullptr;      // to fetch meanwhile
  int channel = 0;
  int channels = 0;
  // From channel 0 on, with kEpilogueSlack.
  const float* scales = nullptr;
  const float* pair_sums = nullptr;
  const float* bias = nullptr;
  const Epilogue* epilogue = nullptr;
  Destination to;
};

void multiply_pairs(const PairedGemm& gemm);

}  // namespace fastlite::compute
