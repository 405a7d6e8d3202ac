// Included once for each target.
#if defined(FASTLITE_LOGITS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_LOGITS_INL_H
#undef FASTLITE_LOGITS_INL_H
#else
#define FASTLITE_LOGITS_INL_H
#endif

#include <limits>
#include <numbers>

#include "compute/attention/attention.h"
#include "compute/simd/math-inl.h"

// What happens to the logits of attention between its two products.
FL_SIMD_BEGIN

// An added mask hides a key from here down. No float32 model has logits that could make up for so much.
inline constexpr float kHidingMask = -1e9F;
// A running softmax starts from this peak, under which logits of minus infinity weigh zero and not NaN.
inline constexpr float kLowestPeak = std::numeric_limits<float>::lowest();

// In a row whose largest logit is above this, hidden keys weigh exactly zero.
HWY_INLINE float settling_peak(const AttentionForm& form) {
  constexpr float kUnderflow = 104;
  return form.mask == AttentionForm::Mask::kAdded ? kHidingMask / 10 : HWY_MAX(form.fill, kLowestPeak) + kUnderflow;
}

// A boolean mask is read as 0 where it shows a key, and as kHidingMask elsewhere.
HWY_INLINE F32 load_mask(const AttentionForm& form, const void* mask, ptrdiff_t index) {
  if (form.mask == AttentionForm::Mask::kAdded) return hn::LoadU(kF32, static_cast<const float*>(mask) + index);
  const I32 flags = hn::PromoteTo(kI32, hn::LoadU(Narrow<uint8_t>(), static_cast<const uint8_t*>(mask) + index));
  const bool false_hides = form.mask == AttentionForm::Mask::kFalseHides;
  return hn::IfThenElse(hn::RebindMask(kF32, flags == hn::Zero(kI32)), math::splat(false_hides ? kHidingMask : 0),
                        math::splat(false_hides ? 0 : kHidingMask));
}

HWY_INLINE F32 apply_mask(const AttentionForm& form, F32 logits, F32 mask) {
  if (form.mask == AttentionForm::Mask::kAdded) return logits + mask;
  return hn::IfThenElse(mask == hn::Zero(kF32), logits, math::splat(form.fill));
}

HWY_INLINE F32 apply_cap(const AttentionForm& form, F32 logits) { return math::tanh(logits) * math::splat(form.cap); }

HWY_INLINE F32 softmax_weight(F32 logits, F32 peak) {
  return math::exp2((logits - peak) * math::splat(std::numbers::log2e_v<float>));
}

FL_SIMD_END

#endif
