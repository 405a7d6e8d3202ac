#include "compute/gemm/strided_product.h"

#define HWY_TARGET_INCLUDE "compute/gemm/strided_product.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN
namespace {

constexpr int kLineFloats = 16;
constexpr int kDotColumns = 4;

template <bool kFetches, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const StridedProduct& product, int row, int column) {
  const ptrdiff_t sums_row = product.sums_row;
  float* to = product.sums + row * sums_row + column;
  F32 sums[kRows][kVectors];
  const float* left[kRows];
  FL_UNROLL for (int r = 0; r < kRows; ++r) {
    left[r] = product.left + (row + r) * product.left_row;
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = product.adds ? hn::Load(kF32, to + r * sums_row + v * kLanes) : hn::Zero(kF32);
    }
  }
  const float* right = product.right + column;
  ptrdiff_t at = 0;
  for (int step = product.steps; step > 0; --step, at += product.left_step, right += product.right_step) {
    F32 columns[kVectors];
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      columns[v] = hn::LoadU(kF32, right + v * kLanes);
      if (kFetches && v * kLanes % kLineFloats == 0) __builtin_prefetch(right + product.ahead + v * kLanes);
    }
    FL_UNROLL for (int r = 0; r < kRows; ++r) {
      const F32 factor = hn::Set(kF32, left[r][at]);
      FL_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(factor, columns[v], sums[r][v]);
    }
  }
  FL_UNROLL for (int r = 0; r < kRows; ++r) {
    FL_UNROLL for (int v = 0; v < kVectors; ++v) hn::Store(sums[r][v], kF32, to + r * sums_row + v * kLanes);
  }
}

// With vectors along the columns.
template <bool kFetches, int kVectors>
void multiply_columns(const StridedProduct& product, int column) {
  for (; column + (kVectors - 1) * kLanes < product.columns; column += kVectors * kLanes) {
    int row = 0;
    // Two tiles of four rows keep the multipliers busier than one of six and one of two.
    for (int left = product.rows; left >= 6 && left != 8; left -= 6, row += 6) {
      multiply_tile<kFetches, 6, kVectors>(product, row, column);
    }
    for (; row + 4 <= product.rows; row += 4) multiply_tile<kFetches, 4, kVectors>(product, row, column);
    if (row + 3 == product.rows) multiply_tile<kFetches, 3, kVectors>(product, row, column);
    if (row + 2 == product.rows) multiply_tile<kFetches, 2, kVectors>(product, row, column);
    if (row + 1 == product.rows) multiply_tile<kFetches, 1, kVectors>(product, row, column);
  }
  if constexpr (kVectors > 1) multiply_columns<kFetches, kVectors - 1>(product, column);
}

HWY_INLINE F32 add_neighbours(F32 low, F32 high) {
  return hn::ConcatEven(kF32, high, low) + hn::ConcatOdd(kF32, high, low);
}

// Columns past the last repeat it.
template <int kRows>
HWY_INLINE void multiply_dot_tile(const StridedProduct& product, int row, int column) {
  const float* left = product.left + row * product.left_row;
  const float* right[kDotColumns];
  F32 sums[kRows][kDotColumns];
  FL_UNROLL for (int c = 0; c < kDotColumns; ++c) {
    right[c] = product.right + HWY_MIN(column + c, product.columns - 1) * product.right_column;
    FL_UNROLL for (int r = 0; r < kRows; ++r) sums[r][c] = hn::Zero(kF32);
  }
  const auto accumulate = [&](int step, const auto& keep) HWY_ATTR {
    F32 columns[kDotColumns];
    FL_UNROLL for (int c = 0; c < kDotColumns; ++c) columns[c] = keep(hn::LoadU(kF32, right[c] + step));
    FL_UNROLL for (int r = 0; r < kRows; ++r) {
      const F32 factors = keep(hn::LoadU(kF32, left + r * product.left_row + step));
      FL_UNROLL for (int c = 0; c < kDotColumns; ++c) sums[r][c] = hn::MulAdd(factors, columns[c], sums[r][c]);
    }
  };
  const int whole = product.steps / kLanes * kLanes;
  for (int step = 0; step < whole; step += kLanes) {
    if (step % kLineFloats == 0 && product.ahead != 0) {
      FL_UNROLL for (const float* own : right) __builtin_prefetch(own + product.ahead + step);
    }
    accumulate(step, [](F32 all) HWY_ATTR { return all; });
  }
  if (whole < product.steps) {
    const auto present = hn::FirstN(kF32, product.steps - whole);
    accumulate(whole, [&](F32 some) HWY_ATTR { return hn::IfThenElseZero(present, some); });
  }
  FL_UNROLL for (int r = 0; r < kRows; ++r) {
    F32 four = add_neighbours(add_neighbours(sums[r][0], sums[r][1]), add_neighbours(sums[r][2], sums[r][3]));
    FL_UNROLL for (int lanes = kLanes; lanes > kDotColumns; lanes /= 2) four = add_neighbours(four, four);
    const hn::FixedTag<float, kDotColumns> tag;
    hn::Store(hn::ResizeBitCast(tag, four), tag, product.sums + (row + r) * product.sums_row + column);
  }
}

// With vectors along the steps.
template <int kRows>
void multiply_dots(const StridedProduct product, int row) {
  for (; row + kRows <= product.rows; row += kRows) {
    for (int column = 0; column < product.columns; column += kDotColumns)
      multiply_dot_tile<kRows>(product, row, column);
  }
  if constexpr (kRows > 1) {
    if (row < product.rows) multiply_dots<kRows - 1>(product, row);
  }
}

}  // namespace

void multiply_strided(const StridedProduct& product) {
  constexpr int kWidth = kRegisters / 8;
  if (product.right_column != 1) return multiply_dots<kWidth>(product, 0);
  product.ahead != 0 ? multiply_columns<true, kWidth>(product, 0) : multiply_columns<false, kWidth>(product, 0);
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void multiply_strided(const StridedProduct& product) { FL_DISPATCH(multiply_strided)(product); }

}  // namespace fastlite::compute
#endif
