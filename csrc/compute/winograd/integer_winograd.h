#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/function_ref.h"
#include "compute/epilogue/epilogue.h"

// A 3x3 convolution of bytes by Winograd's method, with the same sums as the plain product: a tile of 4x4 outputs takes
// 36 products of int16s in place of 144 of bytes. The sums come out times 9, which is undone modulo 2^32, and times up
// to 64, which is why they must be small.
namespace fastlite::compute {

inline constexpr int kIntegerTileSize = 4;
// For the magnitude of a sum of weights times signed bytes.
inline constexpr int64_t kBoundOfWinogradSums = int64_t{1} << 25;
// Tiles are multiplied in groups, and a multiple of this many wastes no work.
inline constexpr int kIntegerTileMultiple = 12;

struct IntegerFilters {
  int inputs = 0;  // channels
  int outputs = 0;

  size_t packed_bytes() const;
  size_t scratch_bytes(int tiles) const;
  // `read(output, taps)` gives the nine rows of `inputs` weights of an output channel, each at most 255 from zero.
  void pack(FunctionRef<void(int, int16_t*)> read, std::byte* packed) const;
};

struct IntegerTile {
  const std::byte* input;  // DotBytes; any may lie where no output of the tile reads them
  ptrdiff_t pixel;         // of the first output
  int rows, columns;       // of outputs
};

struct IntegerConvolution {
  IntegerFilters filters;
  const std::byte* packed = nullptr;
  const int32_t* channel_terms = nullptr;  // added to the sums, whose inputs count as signed bytes
  const Epilogue* epilogue = nullptr;
  ptrdiff_t input_row_bytes = 0;
  ptrdiff_t output_width = 0;
};

void convolve_tiles(const IntegerConvolution& convolution, std::span<const IntegerTile> tiles, const Destination& to,
                    std::byte* scratch);

}  // namespace fastlite::compute
