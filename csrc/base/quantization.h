#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/shared_array.h"

namespace fastlite {

// real = scale * (stored - zero_point).
struct Quantization {
  // Empty, one for the tensor, one for each index along `axis`, or one for each block (in row-major order).
  SharedArray<float> scales;
  SharedArray<int32_t> zero_points;  // as many as scales
  int axis = 0;
  int block_size = 0;  // when not 0, this many consecutive elements of the last axis share a scale
  // The file gave a block's size along every axis. Blocks of any such shape are cut into those of `block_size`.
  bool shaped_blocks = false;
  // Empty, unless some blocks' zero points lie between integers: what each has beyond `zero_points`.
  std::vector<float> zero_point_fractions{};
  // The name of a scheme that no builtin operator can read. Such a tensor can only be moved, cast or passed on.
  std::string_view foreign_scheme{};

  bool empty() const { return scales.empty(); }
  bool per_tensor() const { return scales.size() == 1 && zero_point_fractions.empty(); }
  // Both are 0 where there is no quantization.
  float scale() const { return empty() ? 0.0F : scales[0]; }
  int32_t zero_point() const { return empty() ? 0 : zero_points[0]; }
  // Of one channel, whether the tensor has one scale or many.
  float scale(int64_t channel) const { return scales.size() > 1 ? scales[channel] : scale(); }
  int32_t zero_point(int64_t channel) const { return scales.size() > 1 ? zero_points[channel] : zero_point(); }
  std::vector<float> real_zero_points() const {
    std::vector<float> points(zero_points.begin(), zero_points.end());
    for (size_t i = 0; i < zero_point_fractions.size(); ++i) points[i] += zero_point_fractions[i];
    return points;
  }

  bool operator==(const Quantization&) const = default;
};

inline const Quantization kNoQuantization;

}  // namespace fastlite
