#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/partition.h"
#include "core/state.h"

namespace fastlite {

// A tensor that may lie in a resource variable's own memory, so that reading or assigning the variable copies nothing.
struct Resident {
  int tensor = 0;
  int32_t variable = 0;
  int earliest_write = 0;  // the first unit that may write there; those before it need the variable's old value
};

// For each variable, the value that the units leave in it, and what they read from it afterwards.
std::vector<Resident> find_residents(std::span<const Unit> units);

// Puts the tensor in the variable's memory, or in new memory if the variable has a value of another size.
void reside(Tensor& tensor, State::Slot& variable);

}  // namespace fastlite
