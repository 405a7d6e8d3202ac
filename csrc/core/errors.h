#pragma once

#include "core/plan.h"

namespace fastlite {

// Call in a handler for Error: throws it again, of the same class, naming the node, which may be a DELEGATE one.
[[noreturn]] void rethrow_at(const Plan& plan, int node);

}  // namespace fastlite
