#pragma once

#include "rewrite/graph.h"

namespace fastlite::rewrite {

// Runs every pass, in order.
void run_passes(Graph& graph);

}  // namespace fastlite::rewrite
