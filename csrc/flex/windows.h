#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/shape.h"
#include "base/window.h"
#include "flex/attributes.h"

// The attributes of TensorFlow's convolutions and pools, and the windows that they describe.
namespace fastlite::flex {

struct WindowAttributes {
  // `sizes` names the attribute with the window's size, unless a filter has it.
  WindowAttributes(Attributes& attributes, int axes, std::string_view sizes = {},
                   std::string_view dilations = "dilations");

  bool pads_explicitly() const { return !paddings.empty(); }

  int axes;  // spatial ones, which the lists below follow
  bool channels_first = false;
  bool same_padding = false;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> paddings;  // before and after each axis
};

// Windows over a batch of images or volumes whose channels come last. A pixel is a place in one of them.
class Windows {
 public:
  struct Tap {
    int64_t index;  // within the window
    int64_t pixel;
  };

  Windows() = default;
  // Throws if they do not fit. A filter's shape starts with the window's size.
  Windows(const WindowAttributes& attributes, const Shape& input, const Shape* filter = nullptr);

  int64_t batch() const { return input_[0]; }
  int64_t channels() const { return input_.from_end(0); }
  int64_t pixels() const { return input_.elements(1, input_.rank() - 1); }
  int64_t positions() const { return int64_t{axes_[0].outputs} * axes_[1].outputs * axes_[2].outputs; }
  int64_t taps() const { return taps_; }
  Shape output_shape(int64_t channels) const;

  // Calls visit(position, is_shifted) for some positions of one image, with `found` holding the taps of that window
  // that lie inside the input, in row-major order. `is_shifted` says that only their pixels differ from the last
  // call's.
  template <typename Visit>
  void walk(int64_t first, int64_t end, std::vector<Tap>& found, const Visit& visit) const {
    const Sliding& width = axes_.back();
    const auto is_inside = [&](int x) {
      return width.first(x) >= 0 && width.first(x) <= width.inputs - width.extent();
    };
    int x = static_cast<int>(first % width.outputs);
    for (int64_t position = first; position < end; ++position) {
      const bool is_shifted = position > first && x > 0 && is_inside(x - 1) && is_inside(x);
      if (is_shifted) {
        for (Tap& tap : found) tap.pixel += width.stride;
      } else {
        find_taps(position, found);
      }
      visit(position, is_shifted);
      if (++x == width.outputs) x = 0;
    }
  }
  // Writes one row for each of some positions, counted across the batch: all taps' channels, with zeros for padding.
  void gather_patches(const std::byte* input, size_t element_bytes, int64_t first, int64_t count,
                      std::byte* rows) const;

 private:
  void find_taps(int64_t position, std::vector<Tap>& found) const;

  Shape input_;
  std::array<Sliding, 3> axes_{};  // an image has a depth of one
  int64_t taps_ = 0;
};

}  // namespace fastlite::flex
