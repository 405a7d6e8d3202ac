#pragma once

#include <memory>

#include "ir/delegate.h"

namespace fastlite {

// Runs lowered operators on XNNPACK. The library is not initialized until a partition is compiled.
std::shared_ptr<ir::Delegate> make_xnnpack_delegate();

}  // namespace fastlite
