#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace fastlite {

// Memory that is in use from step `first` to step `last`, both included.
struct Lifetime {
  size_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct ArenaLayout {
  std::vector<size_t> offsets;  // aligned, one for each lifetime
  size_t bytes = 0;
};

// Places the blocks so that two in use at the same step never overlap.
ArenaLayout plan_arena(std::span<const Lifetime> blocks);

// The same, but a block of at most `small_bytes` shares memory only with blocks of its own size.
ArenaLayout plan_arena_by_size(std::span<const Lifetime> blocks, size_t small_bytes);

}  // namespace fastlite
