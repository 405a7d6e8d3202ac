#include "steps/gemm/geometry.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "steps/gemm/staging.h"

namespace fastlite::steps::gemm {
namespace {

// Each tap and phase is a table entry, so a damaged window could keep planning busy for minutes.
void check_entries(int64_t count, const char* what) {
  constexpr int64_t kMostEntries = 1 << 20;
  FL_CHECK(count <= kMostEntries, "the filter's ", what, " of ", count, " is past the limit of ", kMostEntries);
}

}  // namespace

Axis Axis::of_convolution(const Window& window, int64_t inputs, int64_t outputs) {
  check_entries(window.size, "size");
  std::vector<Tap> taps(window.size);
  for (int k = 0; k < window.size; ++k) taps[k] = {k, int64_t{k} * window.dilation - window.before};
  const Interval reach{taps.front().offset, taps.back().offset + 1};
  return {inputs, outputs, window.size, window.stride, 1, {std::move(taps)}, reach};
}

Axis Axis::of_transposed(const Window& window, int64_t inputs, int64_t outputs) {
  check_entries(window.size, "size");
  check_entries(std::min<int64_t>(window.stride, outputs), "stride");
  Axis axis{inputs, outputs, window.size, 1, window.stride, {}, {0, 1}};
  axis.phases.resize(std::min<int64_t>(window.stride, outputs));
  for (int k = window.size - 1; k >= 0; --k) {
    // Input i adds to output `i * stride + shift`.
    const int64_t shift = int64_t{k} * window.dilation - window.before;
    const int64_t phase = (shift % window.stride + window.stride) % window.stride;
    if (phase >= outputs) continue;
    const int64_t offset = (phase - shift) / window.stride;
    axis.phases[phase].push_back({k, offset});
    axis.reach = {std::min(axis.reach.begin, offset), std::max(axis.reach.end, offset + 1)};
  }
  return axis;
}

Geometry Geometry::of_matrix(int64_t rows, int depth, int columns) {
  return {.y = Axis::of_points(rows),
          .x = Axis::of_points(1),
          .input_channels = depth,
          .output_channels = columns,
          .quantizes_each_row = true};
}

Geometry Geometry::of_images(const ir::Op& op, Axis y, Axis x, int groups) {
  const Shape& input = op.input().shape;
  Geometry geometry{input[0], std::move(y), std::move(x), groups, input[3], op.output().shape[3]};
  geometry.rows_per_tensor_row = 1;
  // Work is divided by rows, so pixels become rows where they can.
  if (geometry.y.is_pointwise() && geometry.x.is_pointwise()) {
    const int64_t images = is_hybrid(op) ? 1 : std::exchange(geometry.batch, 1);
    geometry.y = Axis::of_points(images * input[1] * input[2]);
    geometry.x = Axis::of_points(1);
    geometry.rows_per_tensor_row = input[2];
  } else if (geometry.y.is_pointwise() && input[1] == 1) {
    std::swap(geometry.x, geometry.y);
    geometry.rows_per_tensor_row = 0;
  }
  if (input[0] != 1 || is_hybrid(op)) geometry.rows_per_tensor_row = 0;
  return geometry;
}

Span Geometry::input_rows(size_t input, Span output) const {
  if (input != 0 || y.is_pointwise()) return output;
  const Interval rows = y.sources({output.begin, output.end});
  const auto inside = [&](int64_t row) { return static_cast<int>(std::clamp<int64_t>(row, 0, y.inputs)); };
  return {inside(rows.begin), inside(rows.end)};
}

}  // namespace fastlite::steps::gemm
