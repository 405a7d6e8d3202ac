#pragma once

#include <cstddef>
#include <cstdint>

namespace fastlite::compute {

// Divides each row of int8 or uint8 values by its length. The output's steps are 1/128, from the middle of its range.
template <typename T>
void l2_normalize_bytes(const T* input, T* output, size_t rows, size_t depth, int32_t zero_point);

}  // namespace fastlite::compute
