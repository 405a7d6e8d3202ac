#pragma once

#include "ir/op.h"

// Products of float inputs with integer weights, whose inputs are quantized at run time.
namespace fastlite::ir {

bool is_hybrid(const Op& op);

// Whether LiteRT gives a hybrid operator to XNNPACK, which quantizes inputs asymmetrically whatever the options say.
bool is_hybrid_for_xnnpack(const Op& op);

// Whether such an operator is a 1x1 convolution. Delegates run those as fully connected layers, as XNNPACK does, so
// that each pixel is quantized over its own range and not the image's.
bool is_hybrid_by_pixels(const Op& op);

}  // namespace fastlite::ir
