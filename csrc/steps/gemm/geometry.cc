#include "steps/gemm/geometry.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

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

Geometry Geometry::of_matrix(const ir::Op& op) {
  const Shape& weights = op.input(1).shape;
  Geometry geometry = of_matrix(op.output().elements() / weights[0], weights.from_end(0), weights[0]);
  if (const Shape& input = op.input().shape; input.rank() == 4 && input[0] == 1 && op.output().shape.rank() == 4) {
    geometry.rows_per_tensor_row = input[2];
  }
  return geometry;
}

Geometry Geometry::of_images(const ir::Op& op) {
  const Shape& input = op.input().shape;
  const Shape& output = op.output().shape;
  Geometry geometry{.batch = input[0], .input_channels = input[3], .output_channels = output[3]};
  const auto set_axes = [&](const auto* kind, const auto& make_axis) {
    if (kind == nullptr) return;
    geometry.y = make_axis(kind->y, input[1], output[1]);
    geometry.x = make_axis(kind->x, input[2], output[2]);
  };
  set_axes(op.as<ir::Conv>(), Axis::of_convolution);
  set_axes(op.as<ir::DepthwiseConv>(), Axis::of_convolution);
  set_axes(op.as<ir::Pool>(), Axis::of_convolution);
  set_axes(op.as<ir::TransposeConv>(), Axis::of_transposed);
  if (const auto* conv = op.as<ir::Conv>()) geometry.groups = conv->groups;
  geometry.rows_per_tensor_row = input[0] == 1 ? 1 : 0;
  return geometry;
}

void Geometry::make_rows_of_pixels(bool keeps_images_apart) {
  if (y.is_pointwise() && x.is_pointwise()) {
    rows_per_tensor_row *= x.inputs;
    y = Axis::of_points((keeps_images_apart ? 1 : std::exchange(batch, 1)) * y.inputs * x.inputs);
    x = Axis::of_points(1);
  } else if (y.is_pointwise() && y.inputs == 1) {
    std::swap(x, y);
    rows_per_tensor_row = 0;
  }
  if (keeps_images_apart) rows_per_tensor_row = 0;
}

Span Geometry::input_rows(size_t input, Span output) const {
  if (input != 0 || y.is_pointwise()) return output;
  const Interval rows = y.sources({output.begin, output.end});
  const auto inside = [&](int64_t row) { return static_cast<int>(std::clamp<int64_t>(row, 0, y.inputs)); };
  return {inside(rows.begin), inside(rows.end)};
}

}  // namespace fastlite::steps::gemm
