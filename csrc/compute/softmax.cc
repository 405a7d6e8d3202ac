#include <algorithm>

#include "compute/reduce.h"

#define HWY_TARGET_INCLUDE "compute/softmax.cc"
#include "compute/foreach_target.h"

#include "compute/reduce-inl.h"

FL_SIMD_BEGIN
namespace {

using Sum = Fold<ReduceKind::kSum, float>;

template <ReduceKind kKind>
HWY_INLINE F32 extremes(const float* input, size_t rows, size_t depth) {
  using F = Fold<kKind, float>;
  return F::rows(rows, [&](size_t r) HWY_ATTR {
    return F::row(depth, [&](size_t i) HWY_ATTR { return hn::LoadU(kF32, input + r * depth + i); });
  });
}

HWY_INLINE void scale_rows(const float* input, F32 factors, float* output, size_t rows, size_t depth) {
  HWY_ALIGN float factor[kLanes];
  hn::Store(factors, kF32, factor);
  for (size_t r = 0; r < rows; ++r, input += depth, output += depth) {
    const F32 scale = math::splat(factor[r]);
    for (size_t i = 0; i < depth; i += kLanes) store_as<float>(hn::LoadU(kF32, input + i) * scale, output, i, depth);
  }
}

}  // namespace

template <bool kLog>
void softmax(const float* input, float* output, size_t rows, size_t depth, float beta) {
  const size_t group = rows_in_cache(depth);
  for (size_t first = 0; first < rows; first += group, input += group * depth, output += group * depth) {
    const size_t count = std::min(group, rows - first);
    HWY_ALIGN float peaks[kLanes];
    hn::Store(
        beta < 0 ? extremes<ReduceKind::kMin>(input, count, depth) : extremes<ReduceKind::kMax>(input, count, depth),
        kF32, peaks);
    const F32 sums = Sum::rows(count, [&](size_t r) HWY_ATTR {
      const F32 peak = math::splat(peaks[r]);
      const auto power_at = [&](size_t i) HWY_ATTR {
        return math::exp_without_overflow((hn::LoadU(kF32, input + r * depth + i) - peak) * math::splat(beta));
      };
      F32 sum = hn::Zero(kF32);
      size_t i = 0;
      for (; i + kLanes <= depth; i += kLanes) {
        const F32 power = power_at(i);
        if (!kLog) hn::StoreU(power, kF32, output + r * depth + i);
        sum += power;
      }
      if (i == depth) return sum;
      const F32 power = hn::IfThenElseZero(hn::FirstN(kF32, depth - i), power_at(i));
      if (!kLog) hn::StoreN(power, kF32, output + r * depth + i, depth - i);
      return sum + power;
    });
    if constexpr (kLog) {
      HWY_ALIGN float logs[kLanes];
      hn::Store(math::log(sums), kF32, logs);
      for (size_t r = 0; r < count; ++r) {
        for (size_t i = 0; i < depth; i += kLanes) {
          const F32 x = hn::LoadU(kF32, input + r * depth + i);
          store_as<float>(x - math::splat(peaks[r]) - math::splat(logs[r]), output + r * depth, i, depth);
        }
      }
    } else {
      scale_rows(output, math::splat(1) / sums, output, count, depth);
    }
  }
}

void l2_normalize(const float* input, float* output, size_t rows, size_t depth, float epsilon) {
  const size_t group = rows_in_cache(depth);
  for (size_t first = 0; first < rows; first += group, input += group * depth, output += group * depth) {
    const size_t count = std::min(group, rows - first);
    const F32 squares = Sum::rows(count, [&](size_t r) HWY_ATTR {
      return Sum::row(depth, [&](size_t i) HWY_ATTR {
        const F32 x = hn::LoadU(kF32, input + r * depth + i);
        return x * x;
      });
    });
    scale_rows(input, math::splat(1) / math::at_least(hn::Sqrt(squares), math::splat(epsilon)), output, count, depth);
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void softmax(const float* input, float* output, size_t rows, size_t depth, float beta) {
  FL_DISPATCH(softmax<false>)(input, output, rows, depth, beta);
}

void log_softmax(const float* input, float* output, size_t rows, size_t depth) {
  FL_DISPATCH(softmax<true>)(input, output, rows, depth, 1);
}

void l2_normalize(const float* input, float* output, size_t rows, size_t depth, float epsilon) {
  FL_DISPATCH(l2_normalize)(input, output, rows, depth, epsilon);
}

}  // namespace fastlite::compute
#endif
