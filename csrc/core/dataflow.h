#pragma once

#include "core/plan.h"

namespace fastlite {

// Gives the inputs their shapes and marks the tensors that need memory of their own. Throws unless every tensor is
// written once, before it is read.
void classify_tensors(Plan& plan, const PlanRequest& request);

}  // namespace fastlite
