#pragma once

#include <cstdint>
#include <limits>

namespace fastlite {

// Both ends are included.
struct IntegerRange {
  int32_t min = std::numeric_limits<int32_t>::min();
  int32_t max = std::numeric_limits<int32_t>::max();
  bool operator==(const IntegerRange&) const = default;
};

}  // namespace fastlite
