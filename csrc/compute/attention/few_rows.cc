// The vectors run along whichever axis of the keys, and of the values, is contiguous.

#include <algorithm>

#include "compute/attention/attention.h"

#define HWY_TARGET_INCLUDE "compute/attention/few_rows.cc"
#include "compute/simd/foreach_target.h"

#include "compute/attention/logits-inl.h"
#include "compute/attention/products-inl.h"

FL_SIMD_BEGIN
namespace {

constexpr int kDotColumns = 4;

// A row's sums of values are followed by a vector of its peak, and one of its total weight.
ptrdiff_t peak_offset(const AttentionForm& form) { return hwy::RoundUpTo(form.value_depth, kLanes); }
ptrdiff_t sums_pitch(const AttentionForm& form) { return peak_offset(form) + 2 * kLanes; }

HWY_INLINE F32 add_neighbours(F32 low, F32 high) {
  return hn::ConcatEven(kF32, high, low) + hn::ConcatOdd(kF32, high, low);
}

// Where `left_step` and `right_step` are 1, and the left rows end in zeros up to a whole vector. Columns past the last
// repeat it.
template <int kRows>
HWY_INLINE void multiply_dots(const StridedProduct product, int row) {
  const int whole = product.steps / kLanes * kLanes;
  const float* left = product.left + row * product.left_row;
  for (int column = 0; column < product.columns; column += kDotColumns) {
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
        const F32 factors = hn::Load(kF32, left + r * product.left_row + step);
        FL_UNROLL for (int c = 0; c < kDotColumns; ++c) sums[r][c] = hn::MulAdd(factors, columns[c], sums[r][c]);
      }
    };
    for (int step = 0; step < whole; step += kLanes) {
      if (step % kLineFloats == 0) {
        FL_UNROLL for (const float* own : right) __builtin_prefetch(own + product.ahead + step, 0, 2);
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
}

template <int kRows>
void multiply_dots_from(const StridedProduct& product, int row) {
  for (; row + kRows <= product.rows; row += kRows) multiply_dots<kRows>(product, row);
  if constexpr (kRows > 1) multiply_dots_from<kRows - 1>(product, row);
}

template <int kVectors>
void multiply_columns_from(const StridedProduct& product, int column) {
  for (; column + (kVectors - 1) * kLanes < product.columns; column += kVectors * kLanes) {
    multiply_columns<true, kVectors>(product, column);
  }
  if constexpr (kVectors > 1) multiply_columns_from<kVectors / 2>(product, column);
}

void multiply(const StridedProduct& product) {
  if (product.right_column == 1) return multiply_columns_from<kMostTileVectors>(product, 0);
  multiply_dots_from<kRegisters / 8>(product, 0);
}

// Turns one row's logits into weights, with zeros up to a whole vector, and stores their peak and total.
void weigh_row(const AttentionForm form, const AttentionPiece& piece, const AttentionRow& row, float* logits,
               float* peak_and_total) {
  const AttentionTile& tile = piece.tile;
  const Span keys = piece.keys;
  F32 peak = math::splat(kLowestPeak);
  for (int i = 0; i < keys.size(); i += kLanes) {
    F32 logit = hn::Load(kF32, logits + i);
    if (form.cap != 0) logit = apply_cap(form, logit);
    if (tile.bias != nullptr) logit += hn::LoadU(kF32, tile.bias + row.bias + keys.begin + i);
    if (tile.mask != nullptr) logit = apply_mask(form, logit, load_mask(form, tile.mask, row.mask + keys.begin + i));
    logit = hn::IfThenElse(hn::FirstN(kF32, keys.size() - i), logit, hn::Neg(hn::Inf(kF32)));
    hn::Store(logit, kF32, logits + i);
    peak = hn::Max(peak, logit);
  }
  peak = hn::MaxOfLanes(kF32, peak);
  F32 total = hn::Zero(kF32);
  for (int i = 0; i < keys.size(); i += kLanes) {
    const F32 weight = softmax_weight(hn::Load(kF32, logits + i), peak);
    hn::Store(weight, kF32, logits + i);
    total += weight;
  }
  hn::Store(peak, kF32, peak_and_total);
  hn::Store(hn::SumOfLanes(kF32, total), kF32, peak_and_total + kLanes);
}

}  // namespace

size_t piece_scratch_bytes(const AttentionForm& form) {
  return sizeof(float) * kFewRows * (kPieceKeys + hwy::RoundUpTo(form.depth, kLanes));
}

size_t piece_sum_floats(const AttentionForm& form) { return sums_pitch(form); }

void attend_piece(const AttentionForm& form, const AttentionPiece& piece, const AttentionPiece& next, float* sums,
                  float* scratch) {
  const AttentionTile& tile = piece.tile;
  const auto rows = static_cast<int>(tile.rows.size());
  const ptrdiff_t query_pitch = hwy::RoundUpTo(form.depth, kLanes);
  float* logits = scratch;
  float* queries = scratch + rows * kPieceKeys;
  for (int r = 0; r < rows; ++r) {
    for (int i = 0; i < form.depth; i += kLanes) {
      const F32 query = hn::LoadU(kF32, tile.queries + tile.rows[r].query + i) * math::splat(form.scale);
      hn::Store(hn::IfThenElseZero(hn::FirstN(kF32, form.depth - i), query), kF32, queries + r * query_pitch + i);
    }
  }
  const float* keys = tile.keys + piece.keys.begin * form.keys.position;
  multiply({.left = queries,
            .left_row = query_pitch,
            .left_step = 1,
            .right = keys,
            .right_step = form.keys.depth,
            .right_column = form.keys.position,
            .sums = logits,
            .sums_row = kPieceKeys,
            .rows = rows,
            .steps = form.depth,
            .columns = piece.keys.size(),
            .ahead = next.tile.keys + next.keys.begin * form.keys.position - keys});
  for (int r = 0; r < rows; ++r) {
    weigh_row(form, piece, tile.rows[r], logits + r * kPieceKeys, sums + r * sums_pitch(form) + peak_offset(form));
  }
  const float* values = tile.values + piece.keys.begin * form.values.position;
  multiply({.left = logits,
            .left_row = kPieceKeys,
            .left_step = 1,
            .right = values,
            .right_step = form.values.position,
            .right_column = form.values.depth,
            .sums = sums,
            .sums_row = sums_pitch(form),
            .rows = rows,
            .steps = piece.keys.size(),
            .columns = form.value_depth,
            .ahead = next.tile.values + next.keys.begin * form.values.position - values});
}

bool merge_pieces(const AttentionForm& form, const AttentionTile& tile, float* sums, int pieces) {
  const ptrdiff_t piece_pitch = sums_pitch(form) * std::ssize(tile.rows);
  bool settled = true;
  for (const AttentionRow& row : tile.rows) {
    float* const peaks = sums + peak_offset(form);
    F32 peak = math::splat(kLowestPeak);
    for (int p = 0; p < pieces; ++p) peak = hn::Max(peak, hn::Load(kF32, peaks + p * piece_pitch));
    settled = settled && hn::GetLane(peak) > settling_peak(form);
    F32 total = hn::Zero(kF32);
    for (int p = 0; p < pieces; ++p) {
      float* own = peaks + p * piece_pitch;
      const F32 decay = softmax_weight(hn::Load(kF32, own), peak);
      total = hn::MulAdd(decay, hn::Load(kF32, own + kLanes), total);
      hn::Store(decay, kF32, own);
    }
    const F32 factor = math::splat(1) / total;
    for (int i = 0; i < form.value_depth; i += kLanes) {
      F32 sum = hn::Zero(kF32);
      for (int p = 0; p < pieces; ++p) {
        sum = hn::MulAdd(hn::Load(kF32, peaks + p * piece_pitch), hn::Load(kF32, sums + p * piece_pitch + i), sum);
      }
      store_first(sum * factor, kF32, tile.output + row.output + i, form.value_depth - i);
    }
    sums += sums_pitch(form);
  }
  return settled;
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

size_t piece_scratch_bytes(const AttentionForm& form) { return FL_DISPATCH(piece_scratch_bytes)(form); }

size_t piece_sum_floats(const AttentionForm& form) { return FL_DISPATCH(piece_sum_floats)(form); }

void attend_piece(const AttentionForm& form, const AttentionPiece& piece, const AttentionPiece& next, float* sums,
                  float* scratch) {
  FL_DISPATCH(attend_piece)(form, piece, next, sums, scratch);
}

bool merge_pieces(const AttentionForm& form, const AttentionTile& tile, float* sums, int pieces) {
  return FL_DISPATCH(merge_pieces)(form, tile, sums, pieces);
}

}  // namespace fastlite::compute
#endif
