#pragma once

#include <cstdint>
#include <vector>

#include "ir/op.h"

// Describes convolutions, their transposes and matrix products alike: which inputs each output reads.
namespace fastlite::steps::gemm {

// Along one axis, output `n * period + q` reads input `n * stride + offset` for each tap of phase q.
struct Axis {
  struct Tap {
    int index = 0;  // in the filter
    int64_t offset = 0;
  };

  static Axis of_points(int64_t count) { return of_convolution({}, count, count); }
  static Axis of_convolution(const Window& window, int64_t inputs, int64_t outputs);
  static Axis of_transposed(const Window& window, int64_t inputs, int64_t outputs);

  // Whether each output reads the input of its own index, and no other.
  bool is_pointwise() const {
    return inputs == outputs && filter_size == 1 && stride * period == 1 && reach.begin == 0;
  }
  // The values of n for the outputs of a phase.
  Interval turns(Interval of_outputs, int phase) const {
    if (period == 1) return of_outputs;
    return {(of_outputs.begin - phase + period - 1) / period, (of_outputs.end - phase + period - 1) / period};
  }
  // The inputs that some outputs read, padding included.
  Interval sources(Interval of_outputs) const {
    if (period > 1) of_outputs = {of_outputs.begin / period, (of_outputs.end - 1) / period + 1};
    return {of_outputs.begin * stride + reach.begin, (of_outputs.end - 1) * stride + reach.end};
  }
  bool is_padded() const { return sources({0, outputs}).begin < 0 || sources({0, outputs}).end > inputs; }

  int64_t inputs = 0;
  int64_t outputs = 0;
  int filter_size = 1;
  int stride = 1;
  int period = 1;
  std::vector<std::vector<Tap>> phases;
  Interval reach;  // of the taps' offsets
};

struct Geometry {
  static Geometry of_matrix(int64_t rows, int depth, int columns);
  // For any operator with a window on NHWC images.
  static Geometry of_images(const ir::Op& op);
  // For a FullyConnected, or a convolution that is one for each pixel.
  static Geometry of_matrix(const ir::Op& op);

  int64_t batch = 1;
  Axis y{}, x{};
  int groups = 1;
  int input_channels = 0;  // over all groups
  int output_channels = 0;
  bool depth_major_weights = false;  // [depth, channels]
  bool quantizes_each_row = false;   // or else each image, in a hybrid product
  // The rows along `y` in one row of the tensors. 0 if they cannot be computed by rows.
  int64_t rows_per_tensor_row = 0;

  // Work is divided by rows, so this makes rows of an image's pixels where it can.
  void make_rows_of_pixels(bool keeps_images_apart);
  // As Step::input_rows.
  Span input_rows(size_t input, Span output) const;
};

}  // namespace fastlite::steps::gemm
