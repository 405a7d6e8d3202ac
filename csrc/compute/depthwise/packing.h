#pragma once

#include <cstddef>
#include <cstdint>

#include "base/function_ref.h"
#include "compute/depthwise/depthwise.h"

// Packs the weights of a depthwise convolution, [rows, columns, channels], with their bias, which may be null.
namespace fastlite::compute {

size_t packed_depthwise_bytes(const Depthwise& depthwise);

// Gives a weight less its zero point.
using IntegerWeight = FunctionRef<int(size_t tap, int channel)>;

void pack_float_depthwise(const Depthwise& depthwise, const float* weights, const float* bias, std::byte* packed);
// The sums start so as to take out the input's zero point, which is a DotByte.
void pack_byte_depthwise(const Depthwise& depthwise, IntegerWeight weight, const int32_t* bias, int32_t zero_point,
                         std::byte* packed);
void pack_int16_depthwise(const Depthwise& depthwise, IntegerWeight weight, const int64_t* bias, std::byte* packed);

}  // namespace fastlite::compute
