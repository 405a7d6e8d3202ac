#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "core/tensor.h"

namespace fastlite::runtime {

using Block = std::shared_ptr<std::byte>;

// Whether kernels can work on the tensor in that memory.
bool is_lendable(const Tensor& tensor, const std::byte* memory);
// Zeros that a tensor of that size can always be lent. They cost nothing until they are touched.
Block lendable_block(size_t bytes);

// Blocks for outputs that the caller keeps. Those that it has dropped serve again, since new pages are slow to get.
class BlockPool {
 public:
  Block take(size_t bytes);
  // Frees the idle blocks, and forgets all but the latest of the others.
  void trim(size_t most);

 private:
  std::vector<std::pair<size_t, Block>> blocks_;  // the latest last
};

}  // namespace fastlite::runtime
