// The vectors run along whichever axis of the keys, and of the values, is contiguous.

#include <algorithm>

#include "compute/attention/attention.h"
#include "compute/gemm/strided_product.h"

#define HWY_TARGET_INCLUDE "compute/attention/few_rows.cc"
#include "compute/simd/foreach_target.h"

#include "compute/attention/logits-inl.h"

FL_SIMD_BEGIN
namespace {

// A row's sums of values are followed by a vector of its peak, and one of its total weight.
ptrdiff_t peak_offset(const AttentionForm& form) { return hwy::RoundUpTo(form.value_depth, kLanes); }
ptrdiff_t sums_pitch(const AttentionForm& form) { return peak_offset(form) + 2 * kLanes; }

// Turns one row's logits into weights, and stores their peak and total.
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
      hn::Store(query, kF32, queries + r * query_pitch + i);
    }
  }
  const float* keys = tile.keys + piece.keys.begin * form.keys.position;
  compute::multiply_strided({.left = queries,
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
  compute::multiply_strided({.left = logits,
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
