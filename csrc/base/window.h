#pragma once

#include <algorithm>

#include "base/ranges.h"

namespace fastlite {

// Along one spatial axis, output i reads the inputs `first(i) + k * dilation` for k below `size`.
struct Window {
  int size = 1;
  int stride = 1;
  int dilation = 1;
  int before = 0;  // padding
  int after = 0;

  int first(int output) const { return output * stride - before; }
  int extent() const { return (size - 1) * dilation + 1; }
  // What those outputs read, padding included.
  Span reach(Span outputs) const { return {first(outputs.begin), first(outputs.end - 1) + extent()}; }
  bool operator==(const Window&) const = default;
};

// A window on an axis of known length.
struct Sliding : Window {
  int inputs = 1;
  int outputs = 1;

  Span without_padding(Span range) const {
    return {std::clamp(range.begin, 0, inputs), std::clamp(range.end, 0, inputs)};
  }
  Span inputs_of(Span range) const { return without_padding(reach(range)); }
};

}  // namespace fastlite
