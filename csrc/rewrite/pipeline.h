#pragma once

#include "rewrite/passes.h"

namespace fastlite::rewrite {

// Every pass, for a back end that runs steps.
void run_passes(Graph& graph);

// The passes that leave nothing but lowered operators, for a back end with operators of its own.
void run_plain_passes(Graph& graph, Supports supports);

}  // namespace fastlite::rewrite
