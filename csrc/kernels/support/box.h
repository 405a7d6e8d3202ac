#pragma once

#include <algorithm>

namespace fastlite::kernels {

struct Box {
  float top = 0;
  float left = 0;
  float bottom = 0;
  float right = 0;

  float area() const { return (bottom - top) * (right - left); }
  // For boxes in which either pair of opposite corners may come first.
  Box upright() const {
    return {std::min(top, bottom), std::min(left, right), std::max(top, bottom), std::max(left, right)};
  }
};

// 0 where either box has no area.
inline float intersection_over_union(const Box& a, const Box& b) {
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  if (std::min(height, width) <= 0) return 0;
  return height * width / (a.area() + b.area() - height * width);
}

}  // namespace fastlite::kernels
