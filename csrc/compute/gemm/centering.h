#pragma once

#include <cstddef>
#include <cstdint>

namespace fastlite::compute {

// Subtracts `zero_point`, which is above -128, from whole vectors of weights. What a weight cannot hold goes to
// `remainders`; returns whether there is any.
bool center_weights(int8_t* weights, size_t count, int8_t zero_point, int8_t* remainders);

}  // namespace fastlite::compute
