#pragma once

#include <cstddef>
#include <memory>

namespace fastlite::runtime {

// Zeros that a tensor of that size can always be lent. They cost nothing until they are touched.
std::shared_ptr<std::byte> lendable_memory(size_t bytes);

}  // namespace fastlite::runtime
