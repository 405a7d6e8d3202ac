#pragma once

#include <cstdint>

#include "base/dtype.h"
#include "compute/elementwise/map.h"

namespace fastlite::compute {

enum class ComplexPart : uint8_t { kReal, kImaginary, kMagnitude };

// From complex64 to float32, or from complex128 to float64.
Map complex_part(ComplexPart part, DType type);

}  // namespace fastlite::compute
