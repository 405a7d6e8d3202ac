#pragma once

#include <memory>

#include "ir/executable.h"

namespace fastlite::fused {

// Runs whichever of two programs has lately been faster. What threads gain on a short program depends on how far apart
// the system has put them, which changes; the answers are the same either way.
std::unique_ptr<ir::Executable> choose_by_timing(std::unique_ptr<ir::Executable> threaded,
                                                 std::unique_ptr<ir::Executable> serial);

}  // namespace fastlite::fused
