#pragma once

#include <algorithm>

#include "base/ranges.h"

namespace fastlite::compute {

// A window that slides along one axis of an image: output i reads the inputs `first(i) + k * dilation`, k below `size`.
struct Sliding {
  int inputs = 1;
  int outputs = 1;
  int size = 1;
  int stride = 1;
  int dilation = 1;
  int before = 0;

  int first(int output) const { return output * stride - before; }
  int extent() const { return (size - 1) * dilation + 1; }
  // What those outputs read, padding included.
  Span reach(Span range) const { return {first(range.begin), first(range.end - 1) + extent()}; }
  Span without_padding(Span range) const {
    return {std::clamp(range.begin, 0, inputs), std::clamp(range.end, 0, inputs)};
  }
  Span inputs_of(Span range) const { return without_padding(reach(range)); }
};

}  // namespace fastlite::compute
