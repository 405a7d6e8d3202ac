#pragma once

#include <string_view>

namespace fastlite::model {

// Throws ValueError, saying what the content is instead, unless it starts like a .tflite file.
void require_tflite(std::string_view content);

}  // namespace fastlite::model
