#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace fastlite {

// Values that never change, so that copies share them.
template <typename T>
class SharedArray {
 public:
  SharedArray() = default;
  SharedArray(std::shared_ptr<const std::vector<T>> values) : owner_(std::move(values)), values_(*owner_) {}
  SharedArray(std::vector<T> values) : SharedArray(std::make_shared<const std::vector<T>>(std::move(values))) {}
  SharedArray(std::initializer_list<T> values) : SharedArray(std::vector<T>(values)) {}

  size_t size() const { return values_.size(); }
  bool empty() const { return values_.empty(); }
  const T* data() const { return values_.data(); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  const T& operator[](size_t index) const { return values_[index]; }
  bool operator==(const SharedArray& other) const { return std::ranges::equal(values_, other.values_); }

 private:
  std::shared_ptr<const std::vector<T>> owner_;
  std::span<const T> values_;
};

}  // namespace fastlite
