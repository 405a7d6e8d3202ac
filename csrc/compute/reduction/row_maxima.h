#pragma once

#include <cstdint>

namespace fastlite::compute {

// The largest of the first `count` values (at least one) of each row. Rows start `pitch` values apart.
// T is float, uint8_t or int8_t.
template <typename T>
void row_maxima(const T* values, int64_t rows, int64_t pitch, int count, T* maxima);

}  // namespace fastlite::compute
