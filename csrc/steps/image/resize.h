#pragma once

#include <memory>

#include "steps/step.h"

namespace fastlite::steps {

// A bilinear Resize of float32 or 8 bits, followed by the index of each pixel's largest channel as int32 or int64. The
// resized image never exists.
std::unique_ptr<Step> compile_resized_argmax(const ir::Op& resize, DType index_type, const Setup& setup);

}  // namespace fastlite::steps
