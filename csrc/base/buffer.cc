#include "base/buffer.h"

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "base/shape.h"
#include "platform/platform.h"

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

Buffer::Buffer(size_t bytes) { allocate(bytes, bytes <= kPopulatedBytes); }

Buffer Buffer::untouched(size_t bytes) {
  Buffer buffer;
  buffer.allocate(bytes, false);
  return buffer;
}

void Buffer::allocate(size_t bytes, bool present) {
  if (bytes > SIZE_MAX / 2) throw std::bad_alloc();
  block_ = bytes >= kMappedBytes ? platform::map_pages(bytes + kReadSlack, present)
                                 : std::calloc(bytes + kAlignment + kReadSlack, 1);
  if (block_ == nullptr) throw std::bad_alloc();
  size_ = bytes;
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
    platform::unmap_pages(block_, size_ + kReadSlack);
  } else {
    std::free(block_);
  }
}

}  // namespace fastlite
