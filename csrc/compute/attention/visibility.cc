#include <algorithm>

#include "compute/attention/attention.h"

#define HWY_TARGET_INCLUDE "compute/attention/visibility.cc"
#include "compute/simd/foreach_target.h"

#include "compute/attention/logits-inl.h"

FL_SIMD_BEGIN

void find_visibility(const AttentionForm& form, const AttentionTile& tile, Visibility* blocks) {
  ptrdiff_t masks[4 * kLanes + kFewRows];
  size_t count = 0;
  for (const AttentionRow& row : tile.rows) {
    if (count == 0 || masks[count - 1] != row.mask) masks[count++] = row.mask;
  }
  for (int first = 0; first < form.positions; first += kMaskBlock) {
    bool hidden = true;
    bool clear = true;
    for (int key = first; key < std::min(first + kMaskBlock, form.positions); key += kLanes) {
      auto hides = hn::FirstN(kF32, kLanes);
      auto shows = hides;
      for (const ptrdiff_t row : std::span(masks, count)) {
        const F32 mask = load_mask(form, tile.mask, row + key);
        hides = hn::And(hides, mask <= math::splat(kHidingMask));
        shows = hn::And(shows, mask == hn::Zero(kF32));
      }
      const auto present = hn::FirstN(kF32, form.positions - key);
      hidden = hidden && hn::AllFalse(kF32, hn::AndNot(hides, present));
      clear = clear && hn::AllFalse(kF32, hn::AndNot(shows, present));
    }
    *blocks++ = hidden ? Visibility::kHidden : clear ? Visibility::kClear : Visibility::kMixed;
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
