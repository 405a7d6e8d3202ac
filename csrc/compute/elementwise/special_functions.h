#pragma once

#include "compute/elementwise/map.h"

// Functions of float32 that no lowered operator has. Each is within about 1e-6 of the true value, relatively.
namespace fastlite::compute {

Map error_function();
// log(1 + e^x).
Map softplus();

}  // namespace fastlite::compute
