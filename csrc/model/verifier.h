#pragma once

#include <cstddef>
#include <span>

#include "model/record.h"

namespace fastlite::model {

// Checks that the bytes are a .tflite file whose every table, list and string lies inside them, and returns its root.
// Throws ValueError.
Record verify(std::span<const std::byte> content);

}  // namespace fastlite::model
