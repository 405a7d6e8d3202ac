// Rows lie across the lanes, so keys and values are only ever read one at a time, at any strides, and the softmax
// never sums across a vector.

#include <algorithm>

#include "compute/attention/attention.h"
#include "compute/attention/runs.h"
#include "compute/gemm/strided_product.h"

#define HWY_TARGET_INCLUDE "compute/attention/many_rows.cc"
#include "compute/simd/foreach_target.h"

#include "compute/attention/logits-inl.h"

FL_SIMD_BEGIN
namespace {

// Whole blocks of the mask and whole tiles of the product, whose logits stay in the first cache.
constexpr int kKeysAtOnce = 96;
constexpr int kMostTileVectors = kRegisters / 8;

HWY_INLINE void transpose(F32 (&square)[kLanes]) {
  FL_UNROLL for (int round = 1; round < kLanes; round *= 2) {
    F32 dealt[kLanes];
    FL_UNROLL for (int i = 0; i < kLanes / 2; ++i) {
      dealt[i] = hn::ConcatEven(kF32, square[2 * i + 1], square[2 * i]);
      dealt[kLanes / 2 + i] = hn::ConcatOdd(kF32, square[2 * i + 1], square[2 * i]);
    }
    FL_UNROLL for (int i = 0; i < kLanes; ++i) square[i] = dealt[i];
  }
}

// Sets `columns[i * pitch]` to `update(that, the vector of the rows' element i)`, for whole vectors of elements.
// `load(row, i)` reads a row from element i on. Lanes without a row repeat the last one.
template <typename Load, typename Update>
HWY_INLINE void update_columns(std::span<const AttentionRow> rows, int elements, float* columns, int pitch,
                               const Load& load, const Update& update) {
  const auto count = static_cast<int>(rows.size());
  for (int first = 0; first < count; first += kLanes) {
    for (int element = 0; element < elements; element += kLanes) {
      F32 square[kLanes];
      FL_UNROLL for (int r = 0; r < kLanes; ++r) square[r] = load(rows[HWY_MIN(first + r, count - 1)], element);
      transpose(square);
      float* to = columns + element * pitch + first;
      FL_UNROLL for (int i = 0; i < kLanes; ++i, to += pitch)
          hn::Store(update(hn::Load(kF32, to), square[i]), kF32, to);
    }
  }
}

// Each array has a line of `pitch` floats, one for each row, for each of its elements.
struct Lines {
  int pitch;
  float* queries;
  float* logits;
  float* sums;
};

void load_queries(const AttentionForm& form, const AttentionTile& tile, const Lines& lines) {
  const F32 scale = math::splat(form.scale);
  update_columns(
      tile.rows, form.depth, lines.queries, lines.pitch,
      [&](const AttentionRow& row, int i) HWY_ATTR { return hn::LoadU(kF32, tile.queries + row.query + i); },
      [&](F32 /*old*/, F32 query) HWY_ATTR { return query * scale; });
}

void adjust_logits(const AttentionForm form, const AttentionTile& tile, Span keys, const Visibility* blocks,
                   const Lines& lines) {
  if (form.cap != 0) {
    for (float* at = lines.logits; at < lines.logits + keys.size() * lines.pitch; at += kLanes) {
      hn::Store(apply_cap(form, hn::Load(kF32, at)), kF32, at);
    }
  }
  if (tile.bias != nullptr) {
    update_columns(
        tile.rows, keys.size(), lines.logits, lines.pitch,
        [&](const AttentionRow& row, int i) HWY_ATTR { return hn::LoadU(kF32, tile.bias + row.bias + keys.begin + i); },
        [](F32 logits, F32 bias) HWY_ATTR { return logits + bias; });
  }
  for (int first = keys.begin; first < keys.end; first += kMaskBlock) {
    if (blocks[first / kMaskBlock] == Visibility::kClear) continue;
    update_columns(
        tile.rows, std::min(keys.end - first, kMaskBlock), lines.logits + (first - keys.begin) * lines.pitch,
        lines.pitch,
        [&](const AttentionRow& row, int i) HWY_ATTR { return load_mask(form, tile.mask, row.mask + first + i); },
        [&](F32 logits, F32 mask) HWY_ATTR { return apply_mask(form, logits, mask); });
  }
}

void store_outputs(const AttentionForm& form, const AttentionTile& tile, const Lines& lines, const float* totals) {
  const auto count = static_cast<int>(tile.rows.size());
  for (int first = 0; first < count; first += kLanes) {
    const F32 factor = math::splat(1) / hn::Load(kF32, totals + first);
    for (int element = 0; element < form.value_depth; element += kLanes) {
      F32 square[kLanes];
      const float* from = lines.sums + element * lines.pitch + first;
      FL_UNROLL for (int i = 0; i < kLanes; ++i) square[i] = hn::Load(kF32, from + i * lines.pitch) * factor;
      transpose(square);
      FL_UNROLL for (int r = 0; r < kLanes; ++r) {
        if (first + r >= count) break;
        store_first(square[r], kF32, tile.output + tile.rows[first + r].output + element, form.value_depth - element);
      }
    }
  }
}

// Turns logits into weights under each row's new peak, and brings what was summed under the old one into line.
template <int kVectors>
HWY_INLINE void advance_softmax(const Lines& lines, int keys, int summed_depth, float* peaks, float* totals) {
  constexpr int kPitch = kVectors * kLanes;
  F32 peak[kVectors], decay[kVectors], total[kVectors];
  FL_UNROLL for (int v = 0; v < kVectors; ++v) peak[v] = hn::Load(kF32, peaks + v * kLanes);
  float* const end = lines.logits + keys * kPitch;
  for (const float* line = lines.logits; line < end; line += kPitch) {
    FL_UNROLL for (int v = 0; v < kVectors; ++v) peak[v] = hn::Max(peak[v], hn::Load(kF32, line + v * kLanes));
  }
  FL_UNROLL for (int v = 0; v < kVectors; ++v) {
    decay[v] = softmax_weight(hn::Load(kF32, peaks + v * kLanes), peak[v]);
    hn::Store(peak[v], kF32, peaks + v * kLanes);
    total[v] = hn::Zero(kF32);
  }
  for (float* line = lines.logits; line < end; line += kPitch) {
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      const F32 weight = softmax_weight(hn::Load(kF32, line + v * kLanes), peak[v]);
      hn::Store(weight, kF32, line + v * kLanes);
      total[v] += weight;
    }
  }
  FL_UNROLL for (int v = 0; v < kVectors; ++v) {
    hn::Store(hn::MulAdd(hn::Load(kF32, totals + v * kLanes), decay[v], total[v]), kF32, totals + v * kLanes);
  }
  for (float* line = lines.sums; line < lines.sums + summed_depth * kPitch; line += kPitch) {
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      hn::Store(hn::Load(kF32, line + v * kLanes) * decay[v], kF32, line + v * kLanes);
    }
  }
}

// A cold tile fetches the keys or values of the product after this one, a few at a time.
void multiply_and_fetch(const AttentionTile& tile, StridedProduct product, const Runs& next) {
  if (!tile.is_cold) return compute::multiply_strided(product);
  constexpr int kRowsAtOnce = 12;
  const int rows = product.rows;
  for (int row = 0; row < rows; row += kRowsAtOnce) {
    product.rows = std::min(rows - row, kRowsAtOnce);
    next.fetch({next.count * row / rows, next.count * (row + product.rows) / rows});
    compute::multiply_strided(product);
    product.left += kRowsAtOnce * product.left_row;
    product.sums += kRowsAtOnce * product.sums_row;
  }
}

template <int kVectors>
bool attend(const AttentionForm& form, const AttentionTile& tile, const Visibility* blocks, float* scratch) {
  if constexpr (kVectors > 1) {
    if (tile.rows.size() <= (kVectors - 1) * kLanes) return attend<kVectors - 1>(form, tile, blocks, scratch);
  }
  constexpr int kPitch = kVectors * kLanes;
  float* const logits = scratch + hwy::RoundUpTo(form.depth, kLanes) * kPitch;
  const Lines lines{kPitch, scratch, logits, logits + kKeysAtOnce * kPitch};
  HWY_ALIGN float peaks[kPitch], totals[kPitch] = {};
  std::fill_n(peaks, kPitch, kLowestPeak);
  load_queries(form, tile, lines);

  const auto keys_from = [&](int first) {
    return first < form.positions ? trim_hidden({first, std::min(first + kKeysAtOnce, form.positions)}, blocks)
                                  : Span{};
  };
  int seen = 0;
  for (int first = 0; first < form.positions; first += kKeysAtOnce) {
    const Span keys = keys_from(first);
    if (keys.size() == 0) continue;
    multiply_and_fetch(tile,
                       {.left = tile.keys + keys.begin * form.keys.position,
                        .left_row = form.keys.position,
                        .left_step = form.keys.depth,
                        .right = lines.queries,
                        .right_step = kPitch,
                        .sums = lines.logits,
                        .sums_row = kPitch,
                        .rows = keys.size(),
                        .steps = form.depth,
                        .columns = kPitch},
                       Runs::of(tile.values, form.values, keys, form.value_depth));
    adjust_logits(form, tile, keys, blocks, lines);
    advance_softmax<kVectors>(lines, keys.size(), seen > 0 ? form.value_depth : 0, peaks, totals);
    multiply_and_fetch(tile,
                       {.left = tile.values + keys.begin * form.values.position,
                        .left_row = form.values.depth,
                        .left_step = form.values.position,
                        .right = lines.logits,
                        .right_step = kPitch,
                        .sums = lines.sums,
                        .sums_row = kPitch,
                        .rows = form.value_depth,
                        .steps = keys.size(),
                        .columns = kPitch,
                        .adds = seen > 0},
                       Runs::of(tile.keys, form.keys, keys_from(first + kKeysAtOnce), form.depth));
    seen += keys.size();
  }
  const auto settles = [limit = settling_peak(form)](float peak) { return peak > limit; };
  if (seen < form.positions && !std::all_of(peaks, peaks + kPitch, settles)) return false;
  store_outputs(form, tile, lines, totals);
  return true;
}

}  // namespace

int most_tile_rows() { return kMostTileVectors * kLanes; }

size_t tile_scratch_bytes(const AttentionForm& form) {
  const size_t lines = hwy::RoundUpTo(form.depth, kLanes) + kKeysAtOnce + hwy::RoundUpTo(form.value_depth, kLanes);
  return lines * kMostTileVectors * kVectorBytes;
}

bool attend_tile(const AttentionForm& form, const AttentionTile& tile, const Visibility* blocks, float* scratch) {
  return attend<kMostTileVectors>(form, tile, blocks, scratch);
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

int most_tile_rows() { return FL_DISPATCH(most_tile_rows)(); }

size_t tile_scratch_bytes(const AttentionForm& form) { return FL_DISPATCH(tile_scratch_bytes)(form); }

bool attend_tile(const AttentionForm& form, const AttentionTile& tile, const Visibility* blocks, float* scratch) {
  return FL_DISPATCH(attend_tile)(form, tile, blocks, scratch);
}

}  // namespace fastlite::compute
#endif
