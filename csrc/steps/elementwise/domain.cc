#include <algorithm>

#include "base/error.h"
#include "steps/elementwise/maps.h"

// Finds the operands that an operator has no answer for.
namespace fastlite::steps {
namespace {

// A loop of a fixed length with no early exit, which the compiler turns into vector code.
template <typename T, typename IsBad>
size_t find_first(const T* values, size_t count, IsBad is_bad) {
  constexpr size_t kRun = 64;
  size_t i = 0;
  for (; i + kRun <= count; i += kRun) {
    int found = 0;
    for (size_t j = 0; j < kRun; ++j) found |= is_bad(values[i + j]) ? 1 : 0;
    if (found != 0) break;
  }
  while (i < count && !is_bad(values[i])) ++i;
  return i;
}

template <typename Make>
compute::Map for_type(DType type, const Make& make) {
  if (type == DType::kFloat32) return make(float{});
  if (type == DType::kInt8) return make(int8_t{});
  if (type == DType::kUInt8) return make(uint8_t{});
  if (type == DType::kInt16) return make(int16_t{});
  if (type == DType::kInt32) return make(int32_t{});
  FL_CHECK(type == DType::kInt64, "type ", type, " is not supported");
  return make(int64_t{});
}

}  // namespace

compute::Map reject_zero(const ir::Tensor& tensor, int32_t stored_zero) {
  return for_type(tensor.type, [&]<typename T>(T) {
    return compute::Map::from([zero = static_cast<T>(stored_zero)](compute::Map::Inputs inputs, void*, size_t count) {
      const size_t i = find_first(static_cast<const T*>(inputs[0]), count, [zero](T value) { return value == zero; });
      FL_CHECK(i == count, "division by zero: element ", i, " of the divisor is 0");
    });
  });
}

compute::Map reject_below(const ir::Tensor& tensor, int32_t stored_zero, const char* role) {
  const double scale = is_scaled(tensor) ? tensor.scale() : 1;
  return for_type(tensor.type, [&]<typename T>(T) {
    return compute::Map::from(
        [=, zero = static_cast<T>(stored_zero)](compute::Map::Inputs inputs, void*, size_t count) {
          const auto* values = static_cast<const T*>(inputs[0]);
          const size_t i = find_first(values, count, [zero](T value) { return value < zero; });
          FL_CHECK(i == count, role, " must not be negative, but its element ", i, " is ",
                   (static_cast<double>(values[i]) - stored_zero) * scale);
        });
  });
}

}  // namespace fastlite::steps
