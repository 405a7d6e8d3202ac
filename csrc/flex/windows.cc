#include "flex/windows.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "kernels/support/checks.h"

namespace fastlite::flex {
namespace {

// Drops the batch's and the channels' entries, which must be `neutral`, from a list with `each` for every axis.
std::vector<int64_t> spatial_part(Attributes& attributes, std::string_view name, const WindowAttributes& window,
                                  int each, int64_t neutral) {
  std::vector<int64_t> values = attributes.integers(name);
  if (values.empty()) values.assign(static_cast<size_t>(each) * (window.axes + 2), neutral);
  Attributes::require(std::ssize(values) == int64_t{each} * (window.axes + 2), name);
  const auto first = values.begin() + (window.channels_first ? 2 * each : each);
  std::vector<int64_t> spatial(first, first + int64_t{each} * window.axes);
  values.erase(first, first + std::ssize(spatial));
  constexpr int64_t kLargest = 1 << 28;
  const auto fits = [&](int64_t value) { return value >= neutral && value <= kLargest; };
  Attributes::require(std::ranges::count(values, neutral) == std::ssize(values) && std::ranges::all_of(spatial, fits),
                      name);
  return spatial;
}

// The taps of an output's window that lie inside the input.
Span taps_inside(const Sliding& axis, int output) {
  const int first = axis.first(output);
  return {divide_up(std::max(-first, 0), axis.dilation),
          std::min(axis.size, divide_up(std::max(axis.inputs - first, 0), axis.dilation))};
}

}  // namespace

WindowAttributes::WindowAttributes(Attributes& attributes, int axes, std::string_view sizes_name,
                                   std::string_view dilations_name)
    : axes(axes) {
  const std::string_view first = axes == 2 ? "NCHW" : "NCDHW";
  channels_first = attributes.choice("data_format", {axes == 2 ? "NHWC" : "NDHWC", first}) == first;
  if (!sizes_name.empty()) sizes = spatial_part(attributes, sizes_name, *this, 1, 1);
  strides = spatial_part(attributes, "strides", *this, 1, 1);
  dilations = spatial_part(attributes, dilations_name, *this, 1, 1);
  const std::string_view padding = attributes.string("padding");
  same_padding = padding == "SAME";
  Attributes::require(same_padding || padding == "VALID" || padding == "EXPLICIT", "padding");
  attributes.ignore("explicit_paddings");
  if (padding == "EXPLICIT") paddings = spatial_part(attributes, "explicit_paddings", *this, 2, 0);
}

Windows::Windows(const WindowAttributes& attributes, const Shape& input, const Shape* filter) : input_(input) {
  FL_CHECK(input.rank() == attributes.axes + 2, "the input has shape ", input, "; expected rank ", attributes.axes + 2);
  FL_CHECK(filter == nullptr || filter->rank() == input.rank(), "the filter has shape ", *filter, "; expected rank ",
           input.rank());
  Shape window;
  for (int axis = 0; axis < attributes.axes; ++axis) {
    const auto padding = [&](int side) {
      return attributes.pads_explicitly() ? attributes.paddings[2 * axis + side] : 0;
    };
    const int64_t padded = input[axis + 1] + padding(0) + padding(1);
    FL_CHECK(padded <= INT32_MAX, "the input of shape ", input, " is too large to pad");
    window.push_back(filter != nullptr ? (*filter)[axis] : attributes.sizes[axis]);
    Sliding& sliding = axes_[axes_.size() - attributes.axes + axis];
    sliding = kernels::slide(static_cast<int>(padded), window[axis], attributes.strides[axis],
                             attributes.dilations[axis], attributes.same_padding);
    sliding.before += static_cast<int>(padding(0));
    sliding.inputs = input[axis + 1];
  }
  taps_ = window.elements();
}

Shape Windows::output_shape(int64_t channels) const {
  Shape shape{batch()};
  for (size_t axis = axes_.size() + 2 - input_.rank(); axis < axes_.size(); ++axis)
    shape.push_back(axes_[axis].outputs);
  shape.push_back(channels);
  return shape;
}

void Windows::find_taps(int64_t position, std::vector<Tap>& found) const {
  const auto& [depth, height, width] = axes_;
  const auto x = static_cast<int>(position % width.outputs);
  const auto y = static_cast<int>(position / width.outputs % height.outputs);
  const auto z = static_cast<int>(position / width.outputs / height.outputs);
  const Span planes = taps_inside(depth, z);
  const Span rows = taps_inside(height, y);
  const Span columns = taps_inside(width, x);
  found.clear();
  for (int64_t k = planes.begin; k < planes.end; ++k) {
    for (int64_t j = rows.begin; j < rows.end; ++j) {
      const int64_t row = (depth.first(z) + k * depth.dilation) * height.inputs + height.first(y) + j * height.dilation;
      for (int64_t i = columns.begin; i < columns.end; ++i) {
        found.push_back(
            {(k * height.size + j) * width.size + i, row * width.inputs + width.first(x) + i * width.dilation});
      }
    }
  }
}

void Windows::gather_patches(const std::byte* input, size_t element_bytes, int64_t first, int64_t count,
                             std::byte* rows) const {
  const size_t pixel_bytes = channels() * element_bytes;
  std::vector<Tap> found;
  std::vector<size_t> runs;  // the lengths of `found`'s stretches of neighbours, which are copied together
  const auto find_runs = [&] {
    runs.clear();
    for (size_t i = 0; i < found.size(); ++i) {
      if (i == 0 || found[i].index != found[i - 1].index + 1 || found[i].pixel != found[i - 1].pixel + 1)
        runs.push_back(0);
      ++runs.back();
    }
  };
  for (const int64_t end = first + count; first < end;) {
    const std::byte* image = input + first / positions() * pixels() * pixel_bytes;
    const int64_t start = first % positions();
    const int64_t length = std::min(positions() - start, end - first);
    walk(start, start + length, found, [&](int64_t /*position*/, bool is_shifted) {
      if (!is_shifted) find_runs();
      if (std::ssize(found) < taps_) std::memset(rows, 0, taps_ * pixel_bytes);
      const Tap* tap = found.data();
      for (const size_t run : runs) {
        std::memcpy(rows + tap->index * pixel_bytes, image + tap->pixel * pixel_bytes, run * pixel_bytes);
        tap += run;
      }
      rows += taps_ * pixel_bytes;
    });
    first += length;
  }
}

}  // namespace fastlite::flex
