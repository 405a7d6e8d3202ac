#include "compute/reduction/wide_dot.h"

#define HWY_TARGET_INCLUDE "compute/reduction/wide_dot.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN

double wide_dot(const float* a, const float* b, size_t count) {
  double total = 0;
  size_t i = 0;
#if HWY_HAVE_FLOAT64
  constexpr hn::ScalableTag<double> kF64;
  constexpr hn::Rebind<float, hn::ScalableTag<double>> kStored;
  constexpr size_t kWidth = kLanes / 2;
  hn::Vec<hn::ScalableTag<double>> sums[] = {hn::Zero(kF64), hn::Zero(kF64), hn::Zero(kF64), hn::Zero(kF64)};
  while (i + 4 * kWidth <= count) {
    for (auto& sum : sums) {
      sum = hn::MulAdd(hn::PromoteTo(kF64, hn::LoadU(kStored, a + i)), hn::PromoteTo(kF64, hn::LoadU(kStored, b + i)),
                       sum);
      i += kWidth;
    }
  }
  total = hn::ReduceSum(kF64, (sums[0] + sums[1]) + (sums[2] + sums[3]));
#endif
  for (; i < count; ++i) total += double{a[i]} * b[i];
  return total;
}

void shift_and_scale(float* values, size_t count, float zero_point, float scale) {
  for (size_t i = 0; i < count; ++i) values[i] = (values[i] - zero_point) * scale;
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

double wide_dot(const float* a, const float* b, size_t count) { return FL_DISPATCH(wide_dot)(a, b, count); }

void shift_and_scale(float* values, size_t count, float zero_point, float scale) {
  FL_DISPATCH(shift_and_scale)(values, count, zero_point, scale);
}

}  // namespace fastlite::compute
#endif
