#include <algorithm>
#include <numbers>

#include "compute/reduction/reduce.h"

#define HWY_TARGET_INCLUDE "compute/reduction/softmax.cc"
#include "compute/simd/foreach_target.h"

#include "compute/reduction/reduce-inl.h"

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

HWY_INLINE void scale_rows(const float* input, size_t pitch, F32 factors, float* output, size_t rows, size_t depth) {
  HWY_ALIGN float factor[kLanes];
  hn::Store(factors, kF32, factor);
  for (size_t r = 0; r < rows; ++r, input += pitch, output += depth) {
    const F32 scale = math::splat(factor[r]);
    for (size_t i = 0; i < depth; i += kLanes) store_as<float>(hn::LoadU(kF32, input + i) * scale, output, i, depth);
  }
}

// The reverse of `by_columns`.
template <size_t kDepth>
HWY_INLINE void store_columns(const F32 (&x)[kDepth], float* output, size_t first, size_t count) {
  float padded[kDepth * kLanes];
  float* to = count < kLanes ? padded : output + first * kDepth;
  if constexpr (kDepth == 2) hn::StoreInterleaved2(x[0], x[1], kF32, to);
  if constexpr (kDepth == 3) hn::StoreInterleaved3(x[0], x[1], x[2], kF32, to);
  if constexpr (kDepth == 4) hn::StoreInterleaved4(x[0], x[1], x[2], x[3], kF32, to);
  if (count < kLanes) std::memcpy(output + first * kDepth, padded, count * kDepth * sizeof(float));
}

void softmax_of_short_rows(const float* input, float* output, size_t rows, size_t depth, float beta, bool log) {
  by_columns(input, rows, depth, [&](auto& x, size_t first, size_t count) HWY_ATTR {
    F32 peak = x[0];
    for (const F32 value : x) peak = hn::Max(peak, value);
    F32 sum = hn::Zero(kF32);
    for (F32& value : x) {
      const F32 power = math::exp2((value - peak) * math::splat(beta * std::numbers::log2e_v<float>));
      sum += power;
      value = log ? value - peak : power;
    }
    const F32 normalizer = log ? math::log(sum) : math::splat(1) / sum;
    for (F32& value : x) value = log ? value - normalizer : value * normalizer;
    store_columns(x, output, first, count);
  });
}

HWY_INLINE F32 inverse_length(F32 squares, float epsilon) {
  return math::splat(1) / math::at_least(hn::Sqrt(squares), math::splat(epsilon));
}

}  // namespace

template <bool kLog>
void softmax(const float* input, float* output, size_t rows, size_t depth, float beta) {
  if (is_short_row(depth) && beta >= 0) return softmax_of_short_rows(input, output, rows, depth, beta, kLog);
  const size_t group = rows_in_cache(depth);
  // Powers wait in rows of whole vectors where those fit, since a load stalls on a partial store that it overlaps.
  HWY_ALIGN float padded[kFloatsInCache + kLanes * kLanes];
  const size_t pitch = hwy::RoundUpTo(depth, kLanes);
  const F32 rate = math::splat(beta * std::numbers::log2e_v<float>);
  const bool pads = depth <= kFloatsInCache;
  for (size_t first = 0; first < rows; first += group, input += group * depth, output += group * depth) {
    const size_t count = std::min(group, rows - first);
    float* powers = pads ? padded : output;
    HWY_ALIGN float peaks[kLanes];
    hn::Store(
        beta < 0 ? extremes<ReduceKind::kMin>(input, count, depth) : extremes<ReduceKind::kMax>(input, count, depth),
        kF32, peaks);
    const F32 sums = Sum::rows(count, [&](size_t r) HWY_ATTR {
      const F32 peak = math::splat(peaks[r]);
      const float* row = input + r * depth;
      float* to = powers + r * pitch;
      const auto power_at = [&](size_t i) HWY_ATTR { return math::exp2((hn::LoadU(kF32, row + i) - peak) * rate); };
      F32 sum = hn::Zero(kF32);
      size_t i = 0;
      for (; i + kLanes <= depth; i += kLanes) {
        const F32 power = power_at(i);
        if (!kLog) hn::StoreU(power, kF32, to + i);
        sum += power;
      }
      if (i == depth) return sum;
      const F32 power = hn::IfThenElseZero(hn::FirstN(kF32, depth - i), power_at(i));
      if (!kLog) store_first(power, kF32, to + i, pads ? kLanes : depth - i);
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
      scale_rows(powers, pitch, math::splat(1) / sums, output, count, depth);
    }
  }
}

void l2_normalize(const float* input, float* output, size_t rows, size_t depth, float epsilon) {
  if (is_short_row(depth)) {
    return by_columns(input, rows, depth, [&](auto& x, size_t first, size_t count) HWY_ATTR {
      F32 squares = hn::Zero(kF32);
      for (const F32 value : x) squares = hn::MulAdd(value, value, squares);
      for (F32& value : x) value *= inverse_length(squares, epsilon);
      store_columns(x, output, first, count);
    });
  }
  const size_t group = rows_in_cache(depth);
  for (size_t first = 0; first < rows; first += group, input += group * depth, output += group * depth) {
    const size_t count = std::min(group, rows - first);
    const F32 squares = Sum::rows(count, [&](size_t r) HWY_ATTR {
      return Sum::row(depth, [&](size_t i) HWY_ATTR {
        const F32 x = hn::LoadU(kF32, input + r * depth + i);
        return x * x;
      });
    });
    scale_rows(input, depth, inverse_length(squares, epsilon), output, count, depth);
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
