// Included once for each target.
#if defined(FASTLITE_ATTENTION_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_ATTENTION_PRODUCTS_INL_H
#undef FASTLITE_ATTENTION_PRODUCTS_INL_H
#else
#define FASTLITE_ATTENTION_PRODUCTS_INL_H
#endif

#include "compute/simd/simd-inl.h"

// Products of float matrices that are not packed, since a cache is read too seldom to repay that.
FL_SIMD_BEGIN

inline constexpr int kLineFloats = 16;
inline constexpr int kMostTileVectors = kRegisters / 8;

// sums[row][column] is the sum over the steps of left[row][step] * right[step][column]. The rows of `sums` hold whole
// vectors.
struct StridedProduct {
  const float* left = nullptr;
  ptrdiff_t left_row = 0;
  ptrdiff_t left_step = 0;
  const float* right = nullptr;
  ptrdiff_t right_step = 0;
  ptrdiff_t right_column = 0;
  float* sums = nullptr;
  ptrdiff_t sums_row = 0;
  int rows = 0;
  int steps = 0;
  int columns = 0;
  bool adds = false;    // to what `sums` holds
  ptrdiff_t ahead = 0;  // from `right` to a matrix like it that is needed next
};

template <bool kFetches, int kRows, int kVectors>
HWY_NOINLINE void multiply_columns_tile(const StridedProduct& product, int row, int column) {
  float* to = product.sums + row * product.sums_row + column;
  F32 sums[kRows][kVectors];
  const float* left[kRows];
  FL_UNROLL for (int r = 0; r < kRows; ++r) {
    left[r] = product.left + (row + r) * product.left_row;
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = product.adds ? hn::Load(kF32, to + r * product.sums_row + v * kLanes) : hn::Zero(kF32);
    }
  }
  const float* right = product.right + column;
  ptrdiff_t at = 0;
  for (int step = product.steps; step > 0; --step, at += product.left_step, right += product.right_step) {
    F32 columns[kVectors];
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      columns[v] = hn::LoadU(kF32, right + v * kLanes);
      if (kFetches && v * kLanes % kLineFloats == 0) __builtin_prefetch(right + product.ahead + v * kLanes, 0, 2);
    }
    FL_UNROLL for (int r = 0; r < kRows; ++r) {
      const F32 factor = hn::Set(kF32, left[r][at]);
      FL_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(factor, columns[v], sums[r][v]);
    }
  }
  FL_UNROLL for (int r = 0; r < kRows; ++r) {
    FL_UNROLL for (int v = 0; v < kVectors; ++v) hn::Store(sums[r][v], kF32, to + r * product.sums_row + v * kLanes);
  }
}

// Some vectors of columns, where `right_column` is 1.
template <bool kFetches, int kVectors>
HWY_INLINE void multiply_columns(const StridedProduct& product, int column) {
  int row = 0;
  for (int left = product.rows; left >= 6 && left != 8; left -= 6, row += 6) {
    multiply_columns_tile<kFetches, 6, kVectors>(product, row, column);
  }
  for (; row + 4 <= product.rows; row += 4) multiply_columns_tile<kFetches, 4, kVectors>(product, row, column);
  if (row + 3 == product.rows) multiply_columns_tile<kFetches, 3, kVectors>(product, row, column);
  if (row + 2 == product.rows) multiply_columns_tile<kFetches, 2, kVectors>(product, row, column);
  if (row + 1 == product.rows) multiply_columns_tile<kFetches, 1, kVectors>(product, row, column);
}

FL_SIMD_END

#endif
