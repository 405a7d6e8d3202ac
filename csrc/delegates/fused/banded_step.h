#pragma once

#include <span>
#include <vector>

#include "delegates/fused/task.h"

namespace fastlite::fused {

// One task that does the work of `members`, whose steps it takes. Each of `shares` is rows of the output that one
// thread computes on its own, `band_rows` at a time.
Task make_banded_task(std::span<Task> members, const std::vector<Span>& shares, int band_rows);

}  // namespace fastlite::fused
