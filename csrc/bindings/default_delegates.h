#pragma once

#include "core/context.h"

namespace fastlite::bindings {

// In the order in which they are offered the graph.
Delegates default_delegates();

}  // namespace fastlite::bindings
