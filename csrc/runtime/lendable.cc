#include "runtime/lendable.h"

#include <algorithm>

namespace fastlite::runtime {
namespace {

// Kernels read a little past a tensor's end, which is harmless within its last page.
bool has_slack(const std::byte* end) {
  constexpr uintptr_t kSmallestPage = 4096;
  return ((reinterpret_cast<uintptr_t>(end) - 1) % kSmallestPage) + kReadSlack < kSmallestPage;
}

}  // namespace

bool is_lendable(const Tensor& tensor, const std::byte* memory) {
  const bool aligned = reinterpret_cast<uintptr_t>(memory) % std::clamp(element_bits(tensor.type) / 8, 1, 8) == 0;
  return aligned && tensor.storage == Storage::kPersistent && has_slack(memory + tensor.bytes);
}

Block lendable_block(size_t bytes) {
  const auto buffer = std::make_shared<Buffer>(Buffer::untouched(bytes + kAlignment));
  return {buffer, buffer->data() + (has_slack(buffer->data() + bytes) ? 0 : kAlignment)};
}

Block BlockPool::take(size_t bytes) {
  const auto suits = [&](const auto& each) { return each.first == bytes && each.second.use_count() == 1; };
  if (const auto idle = std::ranges::find_if(blocks_, suits); idle != blocks_.end()) {
    std::rotate(idle, idle + 1, blocks_.end());
  } else {
    blocks_.emplace_back(bytes, lendable_block(bytes));
  }
  return blocks_.back().second;
}

void BlockPool::trim(size_t most) {
  std::erase_if(blocks_, [](const auto& each) { return each.second.use_count() == 1; });
  if (blocks_.size() > most) blocks_.erase(blocks_.begin(), blocks_.end() - static_cast<ptrdiff_t>(most));
}

}  // namespace fastlite::runtime
