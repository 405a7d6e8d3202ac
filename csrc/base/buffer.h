#pragma once

#include <cstddef>

namespace fastlite {

inline constexpr size_t kAlignment = 64;
// This many bytes past the end of every tensor, constant and scratch area may be read, but never written.
inline constexpr size_t kReadSlack = 64;

// Aligned memory that starts as zeros and has kReadSlack behind it. Throws std::bad_alloc.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t bytes);
  Buffer(const void* source, size_t bytes);
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  // For memory that may never be used: a large buffer costs nothing until it is touched.
  static Buffer untouched(size_t bytes);

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  void allocate(size_t bytes, bool present);

  void* block_ = nullptr;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace fastlite
