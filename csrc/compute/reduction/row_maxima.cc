#include "compute/reduction/row_maxima.h"

#define HWY_TARGET_INCLUDE "compute/reduction/row_maxima.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN

template <typename T>
void row_maxima(const T* values, int64_t rows, int64_t pitch, int count, T* maxima) {
  const hn::ScalableTag<T> tag;
  constexpr int kWidth = kVectorBytes / sizeof(T);
  const int last = (count - 1) / kWidth * kWidth;
  const auto in_row = hn::FirstN(tag, count - last);
  for (int64_t row = 0; row < rows; ++row, values += pitch) {
    auto largest = hn::IfThenElse(in_row, hn::LoadU(tag, values + last), hn::Set(tag, values[0]));
    for (int i = 0; i < last; i += kWidth) largest = hn::Max(largest, hn::LoadU(tag, values + i));
    maxima[row] = hn::ReduceMax(tag, largest);
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

template <typename T>
void row_maxima(const T* values, int64_t rows, int64_t pitch, int count, T* maxima) {
  FL_DISPATCH(row_maxima<T>)(values, rows, pitch, count, maxima);
}
template void row_maxima(const float*, int64_t, int64_t, int, float*);
template void row_maxima(const uint8_t*, int64_t, int64_t, int, uint8_t*);
template void row_maxima(const int8_t*, int64_t, int64_t, int, int8_t*);

}  // namespace fastlite::compute
#endif
