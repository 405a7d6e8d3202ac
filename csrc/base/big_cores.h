#pragma once

#include "base/function_ref.h"

namespace fastlite {

// Calls `start`, which must not throw, and keeps the threads that it starts off an ARM processor's little cores, if the
// others are enough for `threads`. One slow worker would hold up the rest at the end of every operator.
void start_on_big_cores(int threads, FunctionRef<void()> start);

}  // namespace fastlite
