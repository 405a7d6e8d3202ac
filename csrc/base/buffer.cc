#include "base/buffer.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "base/limits.h"
#include "base/shape.h"

namespace fastlite {
namespace {

// From this size a buffer is its own mapping, so that freeing it returns the memory to the system. AddressSanitizer
// guards only the heap.
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kMappedBytes = SIZE_MAX;
#else
constexpr size_t kMappedBytes = size_t{64} << 10;
#endif
// Up to this size a buffer is soon filled, and taking its pages at once is cheaper than a fault for each.
constexpr size_t kPopulatedBytes = size_t{4} << 20;

}  // namespace

Buffer::Buffer(size_t bytes) : size_(bytes) {
  if (bytes > SIZE_MAX / 2) throw std::bad_alloc();
  if (bytes >= kMappedBytes) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (bytes <= kPopulatedBytes ? MAP_POPULATE : 0);
    block_ = mmap(nullptr, bytes + kReadSlack, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (block_ == MAP_FAILED) throw std::bad_alloc();
  } else {
    block_ = std::calloc(bytes + kAlignment + kReadSlack, 1);
    if (block_ == nullptr) throw std::bad_alloc();
  }
  const auto address = reinterpret_cast<uintptr_t>(block_);
  data_ = static_cast<std::byte*>(block_) + (round_up(address, kAlignment) - address);
}

Buffer::Buffer(const void* source, size_t bytes) : Buffer(bytes) {
  if (bytes > 0) std::memcpy(data_, source, bytes);
}

Buffer::Buffer(Buffer&& other) noexcept { *this = std::move(other); }

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  std::swap(block_, other.block_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Buffer::~Buffer() {
  if (size_ >= kMappedBytes) {
    munmap(block_, size_ + kReadSlack);
  } else {
    std::free(block_);
  }
}

}  // namespace fastlite
