// The vectors run along whichever axis of the keys, and of the values, is contiguous.

#include <algorithm>

#include "compute/attention/attention.h"
#include "compute/attention/runs.h"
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

// So many runs are multiplied while as many more are fetched. That covers the memory's latency, and fits the first
// cache.
int runs_at_once(const Runs& runs) {
  constexpr int kFetchedFloats = 2048;
  return static_cast<int>(hwy::RoundUpTo(hwy::DivCeil(kFetchedFloats, runs.length), 4));
}

// `right` is the product's right side, and `next` is what will be read after it.
void multiply_from_memory(StridedProduct product, const Runs& right, const Runs& next) {
  const bool runs_are_steps = product.right_column == 1;
  const int count = runs_are_steps ? product.steps : product.columns;
  const ptrdiff_t pitch = runs_are_steps ? product.right_step : product.right_column;
  const int at_once = runs_at_once(right);
  product.right = right.first;
  for (int left = count; left > 0; left -= at_once) {
    (runs_are_steps ? product.steps : product.columns) = std::min(left, at_once);
    product.ahead = left > at_once ? at_once * pitch : 0;
    if (left <= at_once) next.fetch({0, std::min(runs_at_once(next), next.count)});
    compute::multiply_strided(product);
    product.right += at_once * pitch;
    product.left += runs_are_steps ? at_once : 0;
    product.sums += runs_are_steps ? 0 : at_once;
    product.adds = runs_are_steps;
  }
}

}  // namespace

size_t piece_scratch_bytes(const AttentionForm& form) {
  return sizeof(float) * kFewRows * (kPieceKeys + hwy::RoundUpTo(form.depth, kLanes));
}

size_t piece_sum_floats(const AttentionForm& form) { return sums_pitch(form); }

void attend_piece(const AttentionForm& form, const AttentionPiece& piece, const AttentionPiece* next, float* sums,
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
  const Runs values = Runs::of(tile.values, form.values, piece.keys, form.value_depth);
  multiply_from_memory({.left = queries,
                        .left_row = query_pitch,
                        .right_step = form.keys.depth,
                        .right_column = form.keys.position,
                        .sums = logits,
                        .sums_row = kPieceKeys,
                        .rows = rows,
                        .steps = form.depth,
                        .columns = piece.keys.size()},
                       Runs::of(tile.keys, form.keys, piece.keys, form.depth), values);
  for (int r = 0; r < rows; ++r) {
    weigh_row(form, piece, tile.rows[r], logits + r * kPieceKeys, sums + r * sums_pitch(form) + peak_offset(form));
  }
  multiply_from_memory({.left = logits,
                        .left_row = kPieceKeys,
                        .right_step = form.values.position,
                        .right_column = form.values.depth,
                        .sums = sums,
                        .sums_row = sums_pitch(form),
                        .rows = rows,
                        .steps = piece.keys.size(),
                        .columns = form.value_depth},
                       values, next != nullptr ? Runs::of(next->tile.keys, form.keys, next->keys, form.depth) : Runs{});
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

void attend_piece(const AttentionForm& form, const AttentionPiece& piece, const AttentionPiece* next, float* sums,
                  float* scratch) {
  FL_DISPATCH(attend_piece)(form, piece, next, sums, scratch);
}

bool merge_pieces(const AttentionForm& form, const AttentionTile& tile, float* sums, int pieces) {
  return FL_DISPATCH(merge_pieces)(form, tile, sums, pieces);
}

}  // namespace fastlite::compute
#endif
