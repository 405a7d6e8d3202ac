#pragma once

#include <cstddef>
#include <cstdint>

// Arithmetic in half precision, for the ARM cores that have it. Sums are float16 too. Pitches and offsets count
// elements, and images are NHWC.
namespace fastlite::compute {

using Half = uint16_t;

inline constexpr int kHalfLanes = 8;
inline constexpr int kHalfPanel = 2 * kHalfLanes;

// Channels are computed a vector at a time. The last vector overlaps the one before it, so that it too is whole.
constexpr int half_vector_start(int first, int channels) {
  return first + kHalfLanes <= channels ? first : channels > kHalfLanes ? channels - kHalfLanes : 0;
}

// Sums start from the bias. They are clamped, added to the residual, clamped again, multiplied by their slope if they
// are negative, and stored.
struct HalfEpilogue {
  struct Clamp {
    bool applies = false;
    Half min = 0;
    Half max = 0;
  };
  int channels = 0;
  const Half* bias = nullptr;
  Clamp clamp{}, sum_clamp{};
  const Half* slopes = nullptr;
  const void* residual = nullptr;
  int residual_channels = 0;  // the other channels add zero
  bool float32_residual = false;
  void* output = nullptr;
  bool float32_output = false;
};

// Output pixels `first + i * step`, for i below `count`.
struct HalfPixels {
  ptrdiff_t first = 0;
  int count = 0;
  int step = 1;
};

// Each pixel multiplies the same runs of its input by the weights.
struct HalfProduct {
  const Half* input;
  const ptrdiff_t* pixel_offsets;
  const ptrdiff_t* run_offsets;
  int runs;
  int run_length;
  const Half* weights;  // for each panel, for each place along the depth, the panel's one or two vectors
};

// One row of a depthwise convolution or a max pool, of at least kHalfLanes channels.
struct HalfWindows {
  const Half* input;  // column 0 of the window's first row within the image
  ptrdiff_t row_pitch;
  int rows;
  int width;  // of the input
  int size, stride, dilation, before;
  const Half* weights;  // [rows, size, channels]; null for the maximum
};

// Up to kMostTiles tiles side by side, each of 2x2 outputs of a 3x3 convolution, and their 16 Winograd positions.
struct HalfTiles {
  static constexpr int kMostTiles = 4;
  int tiles;
  int channels;       // at least kHalfLanes
  Half* transformed;  // [position, tile, channel]
  ptrdiff_t position_pitch;
};

struct HalfKernels {
  void (*multiply)(const HalfProduct&, const HalfEpilogue&, HalfPixels);
  void (*slide)(const HalfWindows&, const HalfEpilogue&, HalfPixels);
  void (*transform_inputs)(const Half* input, ptrdiff_t row_pitch, const HalfTiles&);
  // `top` and `bottom` are the tiles' two rows of outputs; either may have no pixels.
  void (*transform_outputs)(const HalfTiles&, const HalfEpilogue&, HalfPixels top, HalfPixels bottom);
};

// Only for cores with cpu().fp16. Null where the compiler has no such target.
extern const HalfKernels kHalfKernels;

}  // namespace fastlite::compute
