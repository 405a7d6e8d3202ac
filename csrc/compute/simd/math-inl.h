// Functions of float32 vectors, within about 1e-6 of the true value. NaN in gives NaN out.
#if defined(FASTLITE_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_MATH_INL_H
#undef FASTLITE_MATH_INL_H
#else
#define FASTLITE_MATH_INL_H
#endif

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN
namespace math {

HWY_INLINE F32 splat(float value) { return hn::Set(kF32, value); }

// These two keep a NaN in `x` and pass over one in `limit`, which Highway's Min and Max do not promise.
HWY_INLINE F32 at_most(F32 x, F32 limit) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  return hn::Min(limit, x);
#else
  return hn::IfThenElse(hn::Gt(x, limit), limit, x);
#endif
}

HWY_INLINE F32 at_least(F32 x, F32 limit) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  return hn::Max(limit, x);
#else
  return hn::IfThenElse(hn::Lt(x, limit), limit, x);
#endif
}

// The same for a limit that is no NaN, which NEON has one instruction for.
#if HWY_TARGET_IS_NEON && HWY_ARCH_ARM_A64
HWY_INLINE F32 capped(F32 x, F32 limit) { return F32(vminq_f32(x.raw, limit.raw)); }
HWY_INLINE F32 floored(F32 x, F32 limit) { return F32(vmaxq_f32(x.raw, limit.raw)); }
#else
HWY_INLINE F32 capped(F32 x, F32 limit) { return at_most(x, limit); }
HWY_INLINE F32 floored(F32 x, F32 limit) { return at_least(x, limit); }
#endif

HWY_INLINE F32 clamp(F32 x, float min, float max) { return capped(floored(x, splat(min)), splat(max)); }

// Coefficients run from the constant term up.
template <typename... Higher>
HWY_INLINE F32 polynomial([[maybe_unused]] F32 x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

// Adding this rounds to an integer, and leaves it in the lowest bits as a biased exponent.
inline constexpr float kRounder = 0x1.8p23F + 127;

HWY_INLINE F32 power_of_two(F32 rounded) { return hn::BitCast(kF32, hn::ShiftLeft<23>(hn::BitCast(kU32, rounded))); }

// Writes e^x as power * (1 + excess), where power is 2^(n + kOffset) and n is the integer nearest to x / ln 2. The
// power is 0 at the exponent -127 and infinite at 128, and must not pass them.
template <int kOffset = 0>
HWY_INLINE void split_exp(F32 x, F32& power, F32& excess) {
  const F32 rounder = splat(kRounder + kOffset);
  const F32 shifted = hn::MulAdd(x, splat(1.44269504F), rounder);
  const F32 n = hn::Sub(shifted, rounder);
  const F32 r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  power = power_of_two(shifted);
  excess = hn::MulAdd(hn::Mul(r, r), polynomial(r, 0.49999401F, 0.166668311F, 0.0418726541F, 0.00833809003F), r);
}

// 2^x, for x up to 128. Results under 1e-38 may become 0.
HWY_INLINE F32 exp2(F32 x) {
  const auto of_fraction = [](F32 fraction) HWY_ATTR {
    return polynomial(fraction, 1.0F, 0.693147004F, 0.240222424F, 0.0555073395F, 0.00967152324F, 0.00132647564F);
  };
#if HWY_TARGET == HWY_AVX3
  const F32 fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)};
  return F32{_mm512_scalef_ps(of_fraction(fraction).raw, (x - fraction).raw)};
#else
  x = floored(x, splat(-127));
  const F32 rounded = x + splat(kRounder);
  return of_fraction(x - (rounded - splat(kRounder))) * power_of_two(rounded);
#endif
}

HWY_INLINE F32 exp(F32 x) {
  // The power is applied in two halves, to reach the denormals and the last octave.
  F32 low_power, high_power, excess;
  x = clamp(x, -104.0F, 89.0F);
  split_exp<32>(x, low_power, excess);
  split_exp<-32>(x, high_power, excess);
  const auto low = hn::Lt(x, hn::Zero(kF32));
  const F32 power = hn::IfThenElse(low, low_power, high_power);
  return hn::Mul(hn::MulAdd(power, excess, power), hn::IfThenElse(low, splat(0x1p-32F), splat(0x1p32F)));
}

// e^x - 1, with x held to [-20, 20].
HWY_INLINE F32 bounded_expm1(F32 x) {
  F32 power, excess;
  split_exp(clamp(x, -20.0F, 20.0F), power, excess);
  return hn::MulAdd(power, excess, hn::Sub(power, splat(1.0F)));
}

HWY_INLINE F32 log(F32 x) {
  const F32 one = splat(1.0F);
  const auto denormal = hn::Lt(x, splat(0x1p-126F));
  const auto bits = hn::BitCast(kI32, hn::IfThenElse(denormal, hn::Mul(x, splat(0x1p24F)), x));
  // x = m * 2^n with m between the square roots of 1/2 and 2, and log m = 2 atanh((m - 1) / (m + 1)).
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(kI32, 0x3F3504F3)));
  const F32 m = hn::BitCast(kF32, hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  const F32 n = hn::Sub(hn::ConvertTo(kF32, exponent), hn::IfThenElseZero(denormal, splat(24.0F)));
  const F32 s = hn::Div(hn::Sub(m, one), hn::Add(m, one));
  const F32 log_m = hn::Mul(s, polynomial(hn::Mul(s, s), 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9));
  F32 result = hn::MulAdd(n, splat(0.693147181F), log_m);
  result = hn::IfThenElse(hn::Lt(x, hn::Inf(kF32)), result, x);
  result = hn::IfThenElse(hn::Eq(x, hn::Zero(kF32)), hn::Neg(hn::Inf(kF32)), result);
  return hn::IfThenElse(hn::Lt(x, hn::Zero(kF32)), hn::NaN(kF32), result);
}

// 1 + e^x.
HWY_INLINE F32 one_plus_exp(F32 x) {
  F32 power, excess;
  split_exp(clamp(x, -87.0F, 89.0F), power, excess);
  const F32 one = splat(1.0F);
  return hn::MulAdd(power, hn::Add(excess, one), one);
}

HWY_INLINE F32 logistic(F32 x) { return hn::Div(splat(1.0F), one_plus_exp(hn::Neg(x))); }

// A quarter quicker than by one_plus_exp. The relative error grows to 5e-6 as the result falls to 1e-36.
HWY_INLINE F32 silu(F32 x) { return x / (exp2(capped(x * splat(-1.44269504F), splat(128))) + splat(1)); }

HWY_INLINE F32 tanh(F32 x) {
  const F32 grown = bounded_expm1(hn::Add(x, x));
  return hn::Div(grown, hn::Add(grown, splat(2.0F)));
}

HWY_INLINE F32 elu(F32 x) { return hn::IfThenElse(hn::Lt(x, hn::Zero(kF32)), bounded_expm1(x), x); }

HWY_INLINE F32 prelu(F32 x, F32 slope) { return hn::IfThenElse(hn::Lt(x, hn::Zero(kF32)), hn::Mul(x, slope), x); }

HWY_INLINE F32 hard_swish(F32 x) { return hn::Mul(x, clamp(hn::MulAdd(x, splat(1.0F / 6), splat(0.5F)), 0.0F, 1.0F)); }

// max(x, 0) less |x| times the normal distribution's tail beyond |x|.
HWY_INLINE F32 gelu(F32 x) {
  // The tail's base-2 logarithm: a minimax fit up to 6, which goes on falling until the power is 0.
  const F32 a = capped(hn::Abs(x), splat(12.0F));
  const F32 exponent = polynomial(a, -1.0F, -1.15113306F, -0.458991885F, -0.0530621111F, 0.00776280276F,
                                  -0.000597635459F, -2.00585837e-5F, 8.49179742e-6F, -5.2436485e-7F);
  return hn::NegMulAdd(a, exp2(exponent), floored(x, hn::Zero(kF32)));
}

HWY_INLINE F32 gelu_tanh(F32 x) {
  // (1 + tanh u) / 2 is the logistic of 2u.
  return hn::Div(x, one_plus_exp(hn::Mul(x, polynomial(hn::Mul(x, x), -1.59576912F, -0.0713548163F))));
}

}  // namespace math
FL_SIMD_END

#endif
