#pragma once

#include "core/plan.h"

namespace fastlite {

// Gives memory to the steps' scratch and to every tensor but the persistent ones, which the subgraph supplies. Tensors
// share the arena where their lifetimes allow, and a view that can share its input's memory is dropped from the steps.
void assign_memory(Plan& plan);

}  // namespace fastlite
