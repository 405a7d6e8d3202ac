#include "compute/attention/attention.h"

#define HWY_TARGET_INCLUDE "compute/attention/visibility.cc"
#include "compute/simd/foreach_target.h"

#include "compute/attention/logits-inl.h"

FL_SIMD_BEGIN

namespace {

// Of one row's block.
template <bool kWhole>
HWY_INLINE Visibility visibility_of(const AttentionForm& form, const void* mask, ptrdiff_t first, int keys) {
  auto shows = hn::MaskFalse(kF32);
  auto changes = shows;
  FL_UNROLL for (int key = 0; key < kMaskBlock; key += kLanes) {
    if (!kWhole && key >= keys) break;
    const F32 values = load_mask(form, mask, first + key);
    const auto present = hn::FirstN(kF32, kWhole ? kLanes : keys - key);
    shows = hn::Or(shows, hn::AndNot(values <= math::splat(kHidingMask), present));
    changes = hn::Or(changes, hn::AndNot(values == hn::Zero(kF32), present));
  }
  return hn::AllFalse(kF32, shows)     ? Visibility::kHidden
         : hn::AllFalse(kF32, changes) ? Visibility::kClear
                                       : Visibility::kMixed;
}

}  // namespace

// A row at a time, since the mask has usually left the caches.
void find_visibility(const AttentionForm& shared_form, const AttentionTile& tile, Visibility* blocks) {
  const AttentionForm form = shared_form;
  const void* mask = tile.mask;
  const int whole = form.positions / kMaskBlock;
  const int rest = form.positions % kMaskBlock;
  for (size_t r = 0; r < tile.rows.size(); ++r) {
    ptrdiff_t first = tile.rows[r].mask;
    if (r > 0 && first == tile.rows[r - 1].mask) continue;
    const auto merge = [&](int block, Visibility own) {
      blocks[block] = r == 0 || blocks[block] == own ? own : Visibility::kMixed;
    };
    for (int block = 0; block < whole; ++block, first += kMaskBlock)
      merge(block, visibility_of<true>(form, mask, first, kMaskBlock));
    if (rest > 0) merge(whole, visibility_of<false>(form, mask, first, rest));
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void find_visibility(const AttentionForm& form, const AttentionTile& tile, Visibility* blocks) {
  FL_DISPATCH(find_visibility)(form, tile, blocks);
}

Span trim_hidden(Span keys, const Visibility* blocks) {
  while (keys.size() > 0 && blocks[(keys.end - 1) / kMaskBlock] == Visibility::kHidden) {
    keys.end = (keys.end - 1) / kMaskBlock * kMaskBlock;
  }
  while (keys.size() > 0 && blocks[keys.begin / kMaskBlock] == Visibility::kHidden) keys.begin += kMaskBlock;
  return keys;
}

}  // namespace fastlite::compute
#endif
