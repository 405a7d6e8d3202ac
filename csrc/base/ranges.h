#pragma once

#include <cstdint>
#include <limits>

namespace fastlite {

// Ranges of values include both ends, and by default all values.
struct IntegerRange {
  int32_t min = std::numeric_limits<int32_t>::min();
  int32_t max = std::numeric_limits<int32_t>::max();
  bool operator==(const IntegerRange&) const = default;
};

struct FloatRange {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
  bool operator==(const FloatRange&) const = default;
};

// The indices [begin, end).
template <typename Index>
struct IndexRange {
  Index begin = 0;
  Index end = 0;
  Index size() const { return end - begin; }
};
using Span = IndexRange<int>;          // along one axis of a tensor
using Interval = IndexRange<int64_t>;  // across several

}  // namespace fastlite
