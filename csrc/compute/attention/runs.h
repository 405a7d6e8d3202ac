#pragma once

#include <cstddef>

#include "compute/attention/attention.h"

namespace fastlite::compute {

// Some keys or values, as runs of adjacent floats. The processor foresees few of those that lie apart.
struct Runs {
  const float* first = nullptr;
  ptrdiff_t pitch = 0;
  int count = 0;
  int length = 1;

  static Runs of(const float* all, AttentionForm::Strides strides, Span keys, int depth) {
    if (keys.size() <= 0) return {};
    const float* first = all + keys.begin * strides.position;
    return strides.depth == 1 ? Runs{first, strides.position, keys.size(), depth}
                              : Runs{first, strides.depth, depth, keys.size()};
  }

  // GCC takes a function that only prefetches to have no effect, and drops the calls that it has not inlined.
  [[gnu::always_inline]] void fetch(Span runs) const {
    constexpr int kLineFloats = 16;
    for (int run = runs.begin; run < runs.end; ++run) {
      for (int i = 0; i < length; i += kLineFloats) __builtin_prefetch(first + run * pitch + i, 0, 2);
    }
  }
};

}  // namespace fastlite::compute
