#include "steps/movement/indices.h"

#include "base/error.h"

namespace fastlite::steps {
namespace {

template <typename T>
void widen(const void* data, int64_t count, int64_t limit, int64_t* out) {
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = static_cast<const T*>(data)[i];
    FL_CHECK(static_cast<uint64_t>(index) < static_cast<uint64_t>(limit), "index ", +index, " (at position ", +i,
             ") is out of range for an axis of size ", +limit);
    out[i] = index;
  }
}

template <typename T>
void flatten(DType type, const void* data, int64_t count, const Shape& shape, int axes, int64_t* out) {
  const auto* point = static_cast<const T*>(data);
  for (int64_t i = 0; i < count; ++i, point += axes) {
    int64_t position = 0;
    for (int axis = 0; axis < axes; ++axis) {
      FL_CHECK(point[axis] >= 0 && point[axis] < shape[axis], "index ", Indices(type, point, axes), " (at position ",
               +i, ") is out of range for shape ", shape);
      position = position * shape[axis] + point[axis];
    }
    out[i] = position;
  }
}

}  // namespace

void Indices::widen_below(int64_t limit, int64_t* out) const {
  if (type_ == DType::kInt32) return widen<int32_t>(data_, count_, limit, out);
  if (type_ == DType::kInt64) return widen<int64_t>(data_, count_, limit, out);
  widen<int16_t>(data_, count_, limit, out);
}

void Indices::flatten_points(int64_t count, const Shape& shape, int axes, int64_t* out) const {
  if (type_ == DType::kInt32) return flatten<int32_t>(type_, data_, count, shape, axes, out);
  if (type_ == DType::kInt64) return flatten<int64_t>(type_, data_, count, shape, axes, out);
  flatten<int16_t>(type_, data_, count, shape, axes, out);
}

void append_text(std::string& out, const Indices& values) {
  out += '[';
  for (int64_t i = 0; i < values.size(); ++i) out += text(i > 0 ? ", " : "", values[i]);
  out += ']';
}

}  // namespace fastlite::steps
