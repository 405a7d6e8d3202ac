#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "compute/epilogue/epilogue.h"

// The transforms of Winograd's convolutions. For a 3x3 filter, a tile of `size` by `size` outputs (2 or 4) needs one
// product at each of (size + 2)^2 positions. Three more positions follow them, for `find_risky_tiles`.
namespace fastlite::compute {

// The finite points at which the transforms evaluate their polynomials. These lose a third as much as 1 and 2 do.
inline constexpr std::array<double, 3> kWinogradPoints2{0, 1, -1};
inline constexpr std::array<double, 5> kWinogradPoints4{0, 0.625, -0.625, 1.5, -1.5};

// The products at the two floors add up to a lower bound on the summed magnitudes of any output's terms. That of the
// energies bounds the square of its error.
//
//                 Of an input channel                     Of its nine taps
//   window floor  the least sum of a window's magnitudes  the least magnitude
//   pixel floor   the least magnitude                     the sum of what the magnitudes have over the least
//   energy        the sum of squares                      the sum of squares
inline constexpr int kWindowFloorPosition = 0;
inline constexpr int kPixelFloorPosition = 1;
inline constexpr int kEnergyPosition = 2;
inline constexpr int kCheckPositions = 3;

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
  // For inputs: how many of the tile's outputs lie in the image.
  int16_t output_rows = 0;
  int16_t output_columns = 0;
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
// Marks the tiles in whose products some channel's floors do not pass the root of its energy, times
// its factor.
void find_risky_tiles(const WinogradTiles& products, const float* factors, bool* risky);
void transform_outputs(const WinogradTiles& tiles, const float* bias, const Epilogue& epilogue, const Destination& to);

inline constexpr int kWinogradTaps = 9;

struct FilterTransform {
  std::span<const std::array<float, kWinogradTaps>> mixing;  // the taps' weights at each position
  float floor_cap = 0;  // the taps' magnitudes count for at most this share of their sum
};
// From an array of `length` weights for each tap to one for each position. `length` is a whole number of vectors.
void transform_filters(const FilterTransform& transform, const float* taps, size_t length, float* positions);

}  // namespace fastlite::compute
