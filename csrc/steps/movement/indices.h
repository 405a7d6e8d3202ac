#pragma once

#include <cstdint>
#include <string>

#include "base/dtype.h"
#include "base/shape.h"

namespace fastlite::steps {

// The values of an int16, int32 or int64 tensor, read in place.
class Indices {
 public:
  Indices(DType type, const void* data, int64_t count) : data_(data), count_(count), type_(type) {}

  int64_t size() const { return count_; }
  int64_t operator[](int64_t i) const {
    if (type_ == DType::kInt32) return static_cast<const int32_t*>(data_)[i];
    if (type_ == DType::kInt64) return static_cast<const int64_t*>(data_)[i];
    return static_cast<const int16_t*>(data_)[i];
  }
  // Writes them all to `out`; throws unless each is in [0, limit).
  void widen_below(int64_t limit, int64_t* out) const;
  // Reads them as `count` points in the first `axes` axes of a shape, and writes each one's row-major position among
  // those. Throws for a point outside.
  void flatten_points(int64_t count, const Shape& shape, int axes, int64_t* out) const;

 private:
  const void* data_;
  int64_t count_;
  DType type_;
};

// As "[1, 2]".
void append_text(std::string& out, const Indices& values);

}  // namespace fastlite::steps
