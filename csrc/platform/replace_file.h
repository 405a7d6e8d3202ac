#pragma once

#include <string>
#include <string_view>

namespace fastlite::platform {

// Writes a new file beside `path` and renames it, so that a failure leaves the old file whole and nothing else behind.
// `path` is as for File. Throws std::runtime_error with the reason.
void replace_file(const std::string& path, std::string_view content);

}  // namespace fastlite::platform
