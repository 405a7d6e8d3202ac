#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/dtype.h"
#include "base/window.h"

namespace fastlite::compute {

// An output row or column lies between two input ones, `fraction` of the way from the low to the high.
struct Sample {
  int low = 0;
  int high = 0;
  float fraction = 0;
};

struct Resampling {
  enum class Method : uint8_t {
    kNearest,      // copies the low samples; any type
    kLinear,       // float32, int8 and uint8, in floats; integer ties round up
    kFixedPoint,   // int8 and int16, exactly, for fractions of 10 bits; ties round away from zero
    kFourCorners,  // uint8, rounding each float product and sum as LiteRT's reference does
  } method;
  DType type;
  int input_width;
  int channels;
  std::vector<Sample> rows, columns;
  // kLinear: if not 0, a pixel becomes the first index of its largest channel, in that many bytes.
  int index_size = 0;

  size_t scratch_bytes() const;
};

// Computes those rows of one NHWC image.
using ResampleRows = void (*)(const Resampling&, const void* input, void* output, Span rows, std::byte* scratch);
ResampleRows resample_rows(const Resampling& resampling);

}  // namespace fastlite::compute
