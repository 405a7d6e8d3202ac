#pragma once

#include "core/context.h"
#include "core/plan.h"

namespace fastlite {

// Throws UnsupportedError if a node of the plan has neither a kernel nor a delegate. The one error lists all such
// operators in the model, and says what to do about each kind.
void refuse_unsupported(const Context& context, const Plan& plan);

}  // namespace fastlite
