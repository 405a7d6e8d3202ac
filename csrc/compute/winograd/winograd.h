#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "compute/epilogue/epilogue.h"

// The transforms of Winograd's convolutions. For a 3x3 filter, a tile of `size` by `size` outputs (2 or 4) needs one
// product at each of (size + 2)^2 positions.
namespace fastlite::compute {

// The finite points at which the transforms evaluate their polynomials. These lose a third as much as 1 and 2 do.
inline constexpr std::array<double, 3> kWinogradPoints2{0, 1, -1};
inline constexpr std::array<double, 5> kWinogradPoints4{0, 0.625, -0.625, 1.5, -1.5};

// Part of a tile's rows or columns.
struct TileSpan {
  int16_t begin = 0;
  int16_t end = 0;
  bool holds(int index) const { return begin <= index && index < end; }
};

// A tile's corner, as a pixel's index that may lie outside the image, and the part of it that exists.
struct TilePlace {
  ptrdiff_t pixel = 0;
  TileSpan rows, columns;
};

struct WinogradTiles {
  int size = 4;
  std::span<const TilePlace> places;
  ptrdiff_t row_step = 0;  // in pixels
  ptrdiff_t column_step = 1;
  int channels = 0;
  // Each tile's channels at each position, padded to whole vectors. Strides are in floats.
  float* transformed = nullptr;
  ptrdiff_t tile_stride = 0;
  ptrdiff_t position_stride = 0;
};

void transform_inputs(const WinogradTiles& tiles, const float* input);
void transform_outputs(const WinogradTiles& tiles, const float* bias, const Epilogue& epilogue, const Destination& to);

inline constexpr int kMaxMixedRows = 9;
using MixingWeights = std::array<float, kMaxMixedRows>;

// Makes each output row a weighted sum of the input rows, of which the null ones are zeros.
void mix_rows(const std::array<const float*, kMaxMixedRows>& inputs, std::span<const MixingWeights> weights,
              size_t length, float* outputs, ptrdiff_t output_stride);

}  // namespace fastlite::compute
