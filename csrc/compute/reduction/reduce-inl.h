// Included once for each target.
#if defined(FASTLITE_REDUCE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_REDUCE_INL_H
#undef FASTLITE_REDUCE_INL_H
#else
#define FASTLITE_REDUCE_INL_H
#endif

#include <cstring>
#include <limits>

#include "base/operations.h"
#include "compute/elementwise/map-inl.h"
#include "compute/simd/math-inl.h"

// Reduces rows. Each row becomes one vector, and a vector's worth of rows then share the work across the lanes.
FL_SIMD_BEGIN

template <ReduceKind kKind, typename T>
struct Fold {
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;
  static constexpr size_t kWidth = kVectorBytes / sizeof(T);

  static constexpr T identity() {
    using Limits = std::numeric_limits<T>;
    if constexpr (kKind == ReduceKind::kMax) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    if constexpr (kKind == ReduceKind::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    return kKind == ReduceKind::kProduct ? 1 : 0;
  }
  static HWY_INLINE Vector start() { return hn::Set(Tag(), identity()); }

  // The extremes pass over a NaN in `x`.
  static HWY_INLINE Vector combine(Vector total, Vector x) {
    if constexpr (kKind == ReduceKind::kSum) {
      return total + x;
    } else if constexpr (kKind == ReduceKind::kProduct) {
      return total * x;
    } else if constexpr (hwy::IsFloat<T>()) {
      return kKind == ReduceKind::kMax ? math::at_least(total, x) : math::at_most(total, x);
    } else {
      return kKind == ReduceKind::kMax ? hn::Max(total, x) : hn::Min(total, x);
    }
  }

  // Combines `at(0)`, `at(step)` and so on, `count` vectors in all.
  template <typename At>
  static HWY_INLINE Vector vectors(size_t count, size_t step, const At& at) {
    Vector total = start();
    size_t i = 0;
    if (count >= 4) {
      Vector second = start(), third = start(), fourth = start();
      for (; i + 4 <= count; i += 4) {
        total = combine(total, at(i * step));
        second = combine(second, at((i + 1) * step));
        third = combine(third, at((i + 2) * step));
        fourth = combine(fourth, at((i + 3) * step));
      }
      total = combine(combine(total, second), combine(third, fourth));
    }
    _Pragma("GCC unroll 1") for (; i < count; ++i) total = combine(total, at(i * step));
    return total;
  }

  // Combines a row of `length` elements into one vector; `at(i)` gives those from i on.
  template <typename At>
  static HWY_INLINE Vector row(size_t length, const At& at) {
    const Vector total = vectors(length / kWidth, kWidth, at);
    const size_t rest = length % kWidth;
    if (rest == 0) return total;
    return hn::IfThenElse(hn::FirstN(Tag(), rest), combine(total, at(length - rest)), total);
  }

  // Lane r of the result combines the lanes of `of_row(r)`, for up to kWidth rows.
  template <typename OfRow>
  static HWY_INLINE Vector rows(size_t count, const OfRow& of_row) {
    Vector partial[kWidth];
    _Pragma("GCC unroll 1") for (size_t r = 0; r < count; ++r) partial[r] = of_row(r);
    return across_lanes(partial, count);
  }

  static HWY_NOINLINE Vector across_lanes(Vector* partial, size_t count) {
    if (count == kWidth) return tree<kWidth>(partial);
    if (count == kWidth / 2) {
      const Vector halves = tree<kWidth / 2>(partial);
      return merge(halves, halves);
    }
    for (size_t width = kWidth; width > 1; width /= 2) {
      for (size_t i = 0; i < count; i += 2) partial[i / 2] = merge(partial[i], partial[HWY_MIN(i + 1, count - 1)]);
      count = (count + 1) / 2;
    }
    return partial[0];
  }

 private:
  static HWY_INLINE Vector merge(Vector low, Vector high) {
    return combine(hn::ConcatEven(Tag(), high, low), hn::ConcatOdd(Tag(), high, low));
  }

  template <size_t kCount>
  static HWY_INLINE Vector tree(const Vector* partial) {
    if constexpr (kCount == 1) {
      return *partial;
    } else {
      return merge(tree<kCount / 2>(partial), tree<kCount / 2>(partial + kCount / 2));
    }
  }
};

// Such rows would leave most lanes empty.
constexpr bool is_short_row(size_t depth) { return depth >= 2 && depth <= 4; }

// Calls body(columns, first, count) for up to kLanes rows of kDepth floats at a time, with a vector for each column.
template <size_t kDepth, typename Body>
HWY_INLINE void by_columns(const float* input, size_t rows, const Body& body) {
  for (size_t first = 0; first < rows; first += kLanes) {
    const size_t count = HWY_MIN(size_t{kLanes}, rows - first);
    const float* from = input + first * kDepth;
    float padded[kDepth * kLanes];
    if (count < kLanes) {
      std::memset(padded, 0, sizeof(padded));
      from = static_cast<const float*>(std::memcpy(padded, from, count * kDepth * sizeof(float)));
    }
    F32 x[kDepth];
    if constexpr (kDepth == 2) hn::LoadInterleaved2(kF32, from, x[0], x[1]);
    if constexpr (kDepth == 3) hn::LoadInterleaved3(kF32, from, x[0], x[1], x[2]);
    if constexpr (kDepth == 4) hn::LoadInterleaved4(kF32, from, x[0], x[1], x[2], x[3]);
    body(x, first, count);
  }
}

template <typename Body>
HWY_INLINE void by_columns(const float* input, size_t rows, size_t depth, const Body& body) {
  if (depth == 2) return by_columns<2>(input, rows, body);
  depth == 3 ? by_columns<3>(input, rows, body) : by_columns<4>(input, rows, body);
}

inline constexpr size_t kFloatsInCache = 4096;

// How many rows of floats to take through several passes together, so that they stay in the cache.
HWY_INLINE size_t rows_in_cache(size_t depth) { return HWY_MAX(1, HWY_MIN(size_t{kLanes}, kFloatsInCache / depth)); }

FL_SIMD_END

#endif
