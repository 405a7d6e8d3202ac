#include "compute/reduction/moments.h"

#include <algorithm>
#include <cmath>

#define HWY_TARGET_INCLUDE "compute/reduction/moments.cc"
#include "compute/simd/foreach_target.h"

#include "compute/reduction/reduce-inl.h"

FL_SIMD_BEGIN
namespace {

using Sum = Fold<ReduceKind::kSum, float>;

HWY_INLINE F32 squared_distance(const float* values, F32 centre) {
  const F32 distance = hn::LoadU(kF32, values) - centre;
  return distance * distance;
}

}  // namespace

void row_moments(const float* input, size_t rows, size_t depth, float factor, float* means, float* squares) {
  const size_t group = rows_in_cache(depth);
  HWY_ALIGN float centres[kLanes] = {};
  for (size_t first = 0; first < rows; first += group, input += group * depth) {
    const size_t count = std::min(group, rows - first);
    if (means != nullptr) {
      const F32 sums = Sum::rows(count, [&](size_t r) HWY_ATTR {
        return Sum::row(depth, [&](size_t i) HWY_ATTR { return hn::LoadU(kF32, input + r * depth + i); });
      });
      const F32 mean = sums / math::splat(static_cast<float>(depth));
      hn::Store(mean, kF32, centres);
      store_first(mean, kF32, means + first, count);
    }
    const F32 sums = Sum::rows(count, [&](size_t r) HWY_ATTR {
      const F32 centre = math::splat(centres[r]);
      return Sum::row(depth, [&](size_t i) HWY_ATTR { return squared_distance(input + r * depth + i, centre); });
    });
    store_first(sums * math::splat(factor), kF32, squares + first, count);
  }
}

void normalize_rms(const float* input, size_t rows, size_t depth, float factor, float epsilon, const float* gains,
                   float* output) {
  const size_t group = rows_in_cache(depth);
  HWY_ALIGN float scales[kLanes] = {};
  for (size_t first = 0; first < rows; first += group) {
    const size_t count = std::min(group, rows - first);
    HWY_NAMESPACE::row_moments(input, count, depth, factor, nullptr, scales);
    for (size_t r = 0; r < count; ++r, input += depth, output += depth) {
      const F32 scale = math::splat(1 / std::sqrt(scales[r] + epsilon));
      for (size_t i = 0; i < depth; i += kLanes) {
        const F32 normal = hn::LoadU(kF32, input + i) * scale;
        store_as<float>(gains != nullptr ? normal * hn::LoadU(kF32, gains + i) : normal, output, i, depth);
      }
    }
  }
}

void column_moments(const float* input, size_t rows, size_t columns, float* means, float* squares) {
  for (size_t column = 0; column < columns; column += kLanes) {
    const float* top = input + column;
    F32 mean = hn::Zero(kF32);
    if (means != nullptr) {
      const F32 sum = Sum::vectors(rows, columns, [&](size_t i) HWY_ATTR { return hn::LoadU(kF32, top + i); });
      mean = sum / math::splat(static_cast<float>(rows));
      store_as<float>(mean, means, column, columns);
    }
    store_as<float>(Sum::vectors(rows, columns, [&](size_t i) HWY_ATTR { return squared_distance(top + i, mean); }),
                    squares, column, columns);
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void row_moments(const float* input, size_t rows, size_t depth, float factor, float* means, float* squares) {
  FL_DISPATCH(row_moments)(input, rows, depth, factor, means, squares);
}

void column_moments(const float* input, size_t rows, size_t columns, float* means, float* squares) {
  FL_DISPATCH(column_moments)(input, rows, columns, means, squares);
}

void normalize_rms(const float* input, size_t rows, size_t depth, float factor, float epsilon, const float* gains,
                   float* output) {
  FL_DISPATCH(normalize_rms)(input, rows, depth, factor, epsilon, gains, output);
}

}  // namespace fastlite::compute
#endif
