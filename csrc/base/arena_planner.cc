#include "base/arena_planner.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <new>
#include <numeric>
#include <set>
#include <utility>

#include "base/buffer.h"
#include "base/shape.h"

namespace fastlite {
namespace {

// Largest-first packs best but is quadratic, so huge graphs are placed in order of time instead.
constexpr size_t kMostBlocksBySize = 2048;

// The slack keeps a thread that reads past one block out of the next, which another thread may be writing. And a load
// waits for an earlier store whose address has the same low 12 bits, so neighbours must not start alike.
size_t padded_size(const Lifetime& block) {
  constexpr size_t kAliasPeriod = 2048;
  constexpr size_t kSkew = 5 * kAlignment;
  if (block.bytes == 0) return 0;
  const size_t bytes = round_up(block.bytes, kAlignment);
  return bytes + (bytes % kAliasPeriod == 0 ? kSkew : kReadSlack);
}

void place(ArenaLayout& layout, size_t block, size_t offset, size_t bytes) {
  if (offset + bytes > SIZE_MAX / 2) throw std::bad_alloc();
  layout.offsets[block] = offset;
  layout.bytes = std::max(layout.bytes, offset + bytes);
}

void place_by_size(std::span<const Lifetime> blocks, std::vector<size_t> order, ArenaLayout& layout) {
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(SIZE_MAX - blocks[i].bytes, i); });
  std::vector<size_t> placed;  // by offset
  for (const size_t block : order) {
    const size_t bytes = padded_size(blocks[block]);
    size_t offset = 0;
    for (const size_t other : placed) {
      if (blocks[other].last < blocks[block].first || blocks[block].last < blocks[other].first) continue;
      if (offset + bytes <= layout.offsets[other]) break;
      offset = std::max(offset, layout.offsets[other] + padded_size(blocks[other]));
    }
    place(layout, block, offset, bytes);
    placed.insert(std::ranges::upper_bound(placed, offset, {}, [&](size_t i) { return layout.offsets[i]; }), block);
  }
}

void place_by_time(std::span<const Lifetime> blocks, std::vector<size_t> order, ArenaLayout& layout) {
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(blocks[i].first, i); });
  using Slot = std::pair<size_t, size_t>;  // size, offset
  std::set<Slot> vacant;
  std::multimap<int, Slot> taken_until;
  for (const size_t block : order) {
    while (!taken_until.empty() && taken_until.begin()->first < blocks[block].first) {
      vacant.insert(taken_until.extract(taken_until.begin()).mapped());
    }
    Slot slot{padded_size(blocks[block]), layout.bytes};
    if (const auto fit = vacant.lower_bound({slot.first, 0}); fit != vacant.end()) slot = vacant.extract(fit).value();
    place(layout, block, slot.second, slot.first);
    taken_until.emplace(blocks[block].last, slot);
  }
}

}  // namespace

ArenaLayout plan_arena(std::span<const Lifetime> blocks) {
  ArenaLayout layout{std::vector<size_t>(blocks.size()), 0};
  std::vector<size_t> order;
  for (size_t block = 0; block < blocks.size(); ++block) {
    if (blocks[block].bytes > 0) order.push_back(block);
  }
  (order.size() <= kMostBlocksBySize ? place_by_size : place_by_time)(blocks, std::move(order), layout);
  return layout;
}

ArenaLayout plan_arena_by_size(std::span<const Lifetime> blocks, size_t small_bytes) {
  std::map<size_t, std::vector<size_t>> classes;
  for (size_t block = 0; block < blocks.size(); ++block) {
    classes[std::min(blocks[block].bytes, small_bytes + 1)].push_back(block);
  }
  ArenaLayout layout{std::vector<size_t>(blocks.size()), 0};
  for (const auto& [size, members] : classes) {
    std::vector<Lifetime> alike;
    for (const size_t block : members) alike.push_back(blocks[block]);
    const ArenaLayout part = plan_arena(alike);
    const size_t start = layout.bytes;
    for (size_t i = 0; i < members.size(); ++i)
      place(layout, members[i], start + part.offsets[i], padded_size(alike[i]));
  }
  return layout;
}

}  // namespace fastlite
