// Included once for each target.
#if defined(FASTLITE_FIXED_POINT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_FIXED_POINT_INL_H
#undef FASTLITE_FIXED_POINT_INL_H
#else
#define FASTLITE_FIXED_POINT_INL_H
#endif

#include "base/fixed_point.h"
#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN

// `doubling_high_multiply` in each lane, where the mantissa is not the lowest integer, so that nothing saturates.
HWY_INLINE I32 fraction_product(I32 value, I32 mantissa) {
#if HWY_TARGET_IS_NEON
  return I32(vqrdmulhq_s32(value.raw, mantissa.raw));
#else
  const hn::ScalableTag<int64_t> wide;
  const auto half = hn::Set(wide, int64_t{1} << 30);
  const auto even = hn::ShiftLeft<1>(hn::MulEven(value, mantissa) + half);
  const auto odd = hn::ShiftLeft<1>(hn::MulEven(hn::DupOdd(value), hn::DupOdd(mantissa)) + half);
  return hn::OddEven(hn::BitCast(kI32, odd), hn::DupOdd(hn::BitCast(kI32, even)));
#endif
}

// `apply_multiplier` in each lane.
class VectorMultiplier {
 public:
  HWY_INLINE VectorMultiplier(I32 mantissas, I32 shifts)
      : mantissa_(mantissas),
        left_(hn::Max(shifts, hn::Zero(kI32))),
        right_(left_ - shifts),
        dropped_bits_((hn::Set(kI32, 1) << right_) - hn::Set(kI32, 1)) {}
  HWY_INLINE explicit VectorMultiplier(Multiplier factor)
      : VectorMultiplier(hn::Set(kI32, factor.mantissa), hn::Set(kI32, factor.shift)) {}

  HWY_INLINE I32 operator()(I32 value) const {
    const I32 high = fraction_product(value << left_, mantissa_);
    const I32 threshold = hn::ShiftRight<1>(dropped_bits_) - hn::BroadcastSignBit(high);
    return (high >> right_) - hn::VecFromMask(kI32, (high & dropped_bits_) > threshold);
  }

 private:
  I32 mantissa_, left_, right_, dropped_bits_;
};

// Ties go to even. The value must fit.
HWY_INLINE I32 nearest_integer(F32 value) {
#if HWY_TARGET == HWY_AVX3
  return I32{_mm512_cvtps_epi32(value.raw)};
#elif HWY_TARGET == HWY_AVX2
  return I32{_mm256_cvtps_epi32(value.raw)};
#else
  return hn::NearestInt(value);
#endif
}

FL_SIMD_END

#endif
