#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/ranges.h"

// Attention on keys and values where they lie. A row is one query, and a head is the rows that share keys and values.
// The logits of a few keys at a time go through a running softmax, so they never all exist. Offsets and strides count
// elements.
namespace fastlite::compute {

// What all heads have in common.
struct AttentionForm {
  // One of the two is 1.
  struct Strides {
    ptrdiff_t position = 0;
    ptrdiff_t depth = 0;
  };
  enum class Mask : uint8_t { kNone, kAdded, kFalseHides, kTrueHides };

  int positions = 0;
  int depth = 0;
  int value_depth = 0;
  Strides keys, values;
  float scale = 1;
  float cap = 0;  // unless 0, a logit becomes cap * tanh(logit) before its bias
  Mask mask = Mask::kNone;
  float fill = 0;  // the logit of a key that a boolean mask hides
};

// Where a row's query, bias, mask and output start. Each is contiguous.
struct AttentionRow {
  ptrdiff_t query = 0;
  ptrdiff_t bias = 0;
  ptrdiff_t mask = 0;
  ptrdiff_t output = 0;
};

// Some rows of one head.
struct AttentionTile {
  std::span<const AttentionRow> rows;
  const float* queries = nullptr;
  const float* keys = nullptr;
  const float* values = nullptr;
  const float* bias = nullptr;  // may be null
  const void* mask = nullptr;
  float* output = nullptr;
  bool is_cold = false;  // its keys and values are unlikely to be in the core's caches
};

// What the mask does to a block of keys, in all rows of a tile.
enum class Visibility : uint8_t { kHidden, kMixed, kClear };
inline constexpr int kMaskBlock = 16;

// Writes one entry for each block.
void find_visibility(const AttentionForm& form, const AttentionTile& tile, Visibility* blocks);
// Drops hidden blocks from both ends of keys that start a block.
Span trim_hidden(Span keys, const Visibility* blocks);

// The routines that write outputs return false if some row has no logit far above the hidden ones, as when its mask
// hides everything. The hidden keys then count, and the caller repeats the work with every block kMixed.

// With many rows, each takes a lane of the vectors.
int most_tile_rows();
size_t tile_scratch_bytes(const AttentionForm& form);
bool attend_tile(const AttentionForm& form, const AttentionTile& tile, const Visibility* blocks, float* scratch);

// A few rows wait for memory. Their keys are cut into pieces, which threads can share, and whose sums are then merged.
inline constexpr int kFewRows = 12;
inline constexpr int kPieceKeys = 256;

struct AttentionPiece {
  AttentionTile tile;
  Span keys;
};

size_t piece_scratch_bytes(const AttentionForm& form);
// For each row.
size_t piece_sum_floats(const AttentionForm& form);
// It ends by fetching the first keys of `next`, which may be null.
void attend_piece(const AttentionForm& form, const AttentionPiece& piece, const AttentionPiece* next, float* sums,
                  float* scratch);
// The pieces' sums lie one after another, and are overwritten.
bool merge_pieces(const AttentionForm& form, const AttentionTile& tile, float* sums, int pieces);

}  // namespace fastlite::compute
