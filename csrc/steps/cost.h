#pragma once

#include "ir/op.h"
#include "steps/step.h"

// Estimates from compute::machine(), in nanoseconds on one core.
namespace fastlite::steps {

// Of an operator's multiply-adds, or of reading its weights where that takes longer.
double product_time(const ir::Op& op);

// The rule for threads: all of them if they save more time than handing the work to them takes, and otherwise one.
int threads_for(double time, const Setup& setup);

}  // namespace fastlite::steps
