#pragma once

#include <vector>

#include "model/model.h"
#include "model/storage.h"

// A large table that is only looked up in stays in the file, so large buffers are read only once their use is known.
namespace fastlite::model {

// The large buffers of a file that is not yet read or verified, sorted. None if it is damaged or its buffers overlap.
std::vector<Extent> find_large_buffers(const platform::File& file);

// Reads those that are not tables.
void read_large_weights(const Model& model);

}  // namespace fastlite::model
