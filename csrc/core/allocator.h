#pragma once

#include <vector>

#include "core/plan.h"
#include "core/variables.h"
#include "schedule/call.h"

namespace fastlite {

// Gives the plan its schedule, and decides where each tensor lies. The subgraph supplies the persistent tensors' memory
// and the arena. `nodes` has the node of each call.
void assign_memory(Plan& plan, std::vector<schedule::Call> calls, std::vector<int> nodes,
                   std::vector<Resident> residents);

}  // namespace fastlite
