#pragma once

#include <cstdint>

#include "base/dtype.h"

// Products of matrices that take less time to multiply than to pack.
namespace fastlite::compute {

struct TinyProduct {
  // The strides are in elements. A line is a row of the left side, or a column of the right.
  struct Side {
    int lines = 0;
    int line_stride = 0;
    int depth_stride = 0;
    int32_t zero_point = 0;
  };
  Side left, right;
  int depth = 0;
};

// The sums, and the bias if there is one, are float32 for float32, int32 for bytes and int64 for int16 on the left.
using TinyMultiplier = void (*)(const TinyProduct& product, const void* left, const void* right, const void* bias,
                                void* sums);
// For two sides of float32, int8 or int16, and for uint8 or int16 by int8; otherwise null.
TinyMultiplier tiny_multiplier(DType left, DType right);

}  // namespace fastlite::compute
