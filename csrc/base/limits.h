#pragma once

#include <cstdint>

namespace fastlite {

// Above anything real; past them a model is refused at once.
inline constexpr int kMaxRank = 12;
inline constexpr int64_t kMaxTensorBytes = sizeof(void*) == 8 ? int64_t{1} << 35 : int64_t{1} << 30;
inline constexpr int kMaxSubgraphNesting = 64;

}  // namespace fastlite
