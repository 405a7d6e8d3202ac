#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"
#include "base/window.h"

namespace fastlite::compute {

// Padding takes no part. Integer averages round to nearest, with ties away from zero.
struct Pooling {
  enum class Kind : uint8_t { kAverage, kMax, kL2 } kind;
  DType type;  // float32; for the average and the maximum also int8, uint8 and int16
  Sliding y, x;
  int channels;
  float min, max;  // of the stored values
};

// Computes those rows of one NHWC image. The scratch holds an input row of 32-bit values, and one vector more.
using PoolRows = void (*)(const Pooling&, const void* input, void* output, Span rows, std::byte* scratch);
PoolRows pool_rows(const Pooling& pooling);

}  // namespace fastlite::compute
