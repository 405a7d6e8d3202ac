#include <cmath>

#include "compute/elementwise/elementwise.h"

#define HWY_TARGET_INCLUDE "compute/elementwise/float.cc"
#include "compute/simd/foreach_target.h"

#include "compute/elementwise/gelu_pieces-inl.h"
#include "compute/elementwise/map-inl.h"
#include "compute/simd/barrier-inl.h"
#include "compute/simd/math-inl.h"
#include "hwy/contrib/math/math-inl.h"

FL_SIMD_BEGIN
namespace {

// Replaces the lanes that a vector formula does not cover by the C library's answers.
HWY_NOINLINE F32 redo_lanes(F32 results, F32 redo, F32 a, F32 b, float (*exact)(float, float)) {
  HWY_ALIGN float lanes[4][kLanes];
  hn::Store(results, kF32, lanes[0]);
  hn::Store(redo, kF32, lanes[1]);
  hn::Store(a, kF32, lanes[2]);
  hn::Store(b, kF32, lanes[3]);
  for (int i = 0; i < kLanes; ++i) {
    if (lanes[1][i] != 0) lanes[0][i] = exact(lanes[2][i], lanes[3][i]);
  }
  return hn::Load(kF32, lanes[0]);
}

HWY_INLINE F32 unless_beyond(hn::Mask<decltype(kF32)> covered, F32 results, F32 a, F32 b,
                             float (*exact)(float, float)) {
  if (HWY_LIKELY(hn::AllTrue(kF32, covered))) return results;
  return redo_lanes(results, hn::IfThenZeroElse(covered, math::splat(1)), a, b, exact);
}

float exact_sin(float x, float /*unused*/) { return std::sin(x); }
float exact_cos(float x, float /*unused*/) { return std::cos(x); }
float exact_atan2(float y, float x) { return std::atan2(y, x); }

// In float64, since the exponent multiplies the logarithm's error. Narrower vectors are no quicker than the C library.
#if HWY_MAX_BYTES >= 32
HWY_INLINE F32 power(F32 base, F32 exponent) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> half;
  const auto raise = [&](auto bases, auto exponents) HWY_ATTR {
    const auto logarithm = hn::Log(wide, hn::PromoteTo(wide, bases)) * hn::PromoteTo(wide, exponents);
    return hn::DemoteTo(half, hn::Exp(wide, hn::Clamp(logarithm, hn::Set(wide, -200), hn::Set(wide, 200))));
  };
  const F32 powers = hn::Combine(kF32, raise(hn::UpperHalf(half, base), hn::UpperHalf(half, exponent)),
                                 raise(hn::LowerHalf(half, base), hn::LowerHalf(half, exponent)));
  const auto covered = hn::And(base > hn::Zero(kF32), hn::And(hn::IsFinite(base), hn::IsFinite(exponent)));
  return unless_beyond(covered, powers, base, exponent, [](float x, float y) { return std::pow(x, y); });
}
#endif

// Its results fall through the denormals, where the quotient would be 0.
HWY_INLINE F32 logistic(F32 x) {
  const auto is_far = x < math::splat(-87);
  const F32 quotient = math::logistic(x);
  return HWY_LIKELY(hn::AllFalse(kF32, is_far)) ? quotient : hn::IfThenElse(is_far, math::exp(x), quotient);
}

// Goes by the bits, since a comparison of floats may take denormals for zero. Clang would make one of it if it could.
HWY_INLINE F32 sign(F32 x) {
  const auto is_zero = hn::RebindMask(kF32, in_register(hn::BitCast(kI32, hn::Abs(x))) == hn::Zero(kI32));
  return hn::IfThenElse(hn::Or(is_zero, hn::IsNaN(x)), x, hn::CopySign(math::splat(1), x));
}

template <UnaryKind kKind>
HWY_INLINE F32 evaluate(F32 x, [[maybe_unused]] const UnaryOptions& options) {
  using enum UnaryKind;
  [[maybe_unused]] constexpr float kLargestAngle = 30000;
  if constexpr (kKind == kAbs) return hn::Abs(x);
  if constexpr (kKind == kCeil) return hn::Ceil(x);
  if constexpr (kKind == kClamp) return math::clamp(x, options.clamp.min, options.clamp.max);
  if constexpr (kKind == kCos) {
    return unless_beyond(hn::Abs(x) < math::splat(kLargestAngle), hn::Cos(kF32, x), x, x, exact_cos);
  }
  if constexpr (kKind == kElu) return math::elu(x);
  if constexpr (kKind == kExp) return math::exp(x);
  if constexpr (kKind == kFloor) return hn::Floor(x);
  if constexpr (kKind == kGeluTanh) return math::gelu_tanh(x);
  if constexpr (kKind == kHardSwish) return math::hard_swish(x);
  if constexpr (kKind == kLeakyRelu) return math::prelu(x, math::splat(options.slope));
  if constexpr (kKind == kLog) return math::log(x);
  if constexpr (kKind == kLogistic) return logistic(x);
  if constexpr (kKind == kNeg) return hn::Neg(x);
  if constexpr (kKind == kRound) return hn::Round(x);
  if constexpr (kKind == kRsqrt) return math::splat(1) / hn::Sqrt(x);
  if constexpr (kKind == kSign) return sign(x);
  if constexpr (kKind == kSin) {
    return unless_beyond(hn::Abs(x) < math::splat(kLargestAngle), hn::Sin(kF32, x), x, x, exact_sin);
  }
  if constexpr (kKind == kSqrt) return hn::Sqrt(x);
  if constexpr (kKind == kSquare) return x * x;
  if constexpr (kKind == kTanh) return math::tanh(x);
}

HWY_INLINE void apply(Map::Inputs inputs, void* output, size_t count, const auto& function) {
  const void* x = inputs[0];
  for (size_t i = 0; i < count; i += kLanes) store_as<float>(function(load_as<float>(kF32, x, i)), output, i, count);
}

template <UnaryKind kKind>
void unary(Map::Inputs inputs, void* output, size_t count, const void* erased) {
  if constexpr (kKind == UnaryKind::kGelu) {
    apply(inputs, output, count, GeluPieces::get());
  } else {
    const auto options = read_options<UnaryOptions>(erased);
    apply(inputs, output, count, [&](F32 x) HWY_ATTR { return evaluate<kKind>(x, options); });
  }
}

template <BinaryKind kKind>
HWY_INLINE F32 evaluate(F32 a, F32 b) {
  using enum BinaryKind;
  if constexpr (kKind == kAdd) return a + b;
  if constexpr (kKind == kSub) return a - b;
  if constexpr (kKind == kMul) return a * b;
  if constexpr (kKind == kDiv) return a / b;
  if constexpr (kKind == kMaximum) return math::at_least(b, a);
  if constexpr (kKind == kMinimum) return math::at_most(b, a);
  if constexpr (kKind == kSquaredDifference) return (a - b) * (a - b);
  if constexpr (kKind == kPRelu) return math::prelu(a, b);
#if HWY_MAX_BYTES >= 32
  if constexpr (kKind == kPow) return power(a, b);
#endif
  if constexpr (kKind == kAtan2) {
    const F32 size = hn::Abs(a / b);
    return unless_beyond(hn::And(size > hn::Zero(kF32), size < hn::Inf(kF32)), hn::Atan2(kF32, a, b), a, b,
                         exact_atan2);
  }
}

template <BinaryKind kKind, bool kClamps = false>
void binary(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto range = read_options<FloatRange>(options);
  const void* a = inputs[0];
  const void* b = inputs[1];
  for (size_t i = 0; i < count; i += kLanes) {
    const F32 result = evaluate<kKind>(load_as<float>(kF32, a, i), load_as<float>(kF32, b, i));
    store_as<float>(kClamps ? math::clamp(result, range.min, range.max) : result, output, i, count);
  }
}

template <UnaryKind... kKinds>
Map::Function choose(UnaryKind kind) {
  Map::Function chosen = nullptr;
  ((kind == kKinds ? chosen = unary<kKinds> : chosen), ...);
  return chosen;
}

template <bool kClamps, BinaryKind... kKinds>
Map::Function choose(BinaryKind kind) {
  Map::Function chosen = nullptr;
  ((kind == kKinds ? chosen = binary<kKinds, kClamps> : chosen), ...);
  return chosen;
}

}  // namespace

void silu(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  apply(inputs, output, count, [](F32 x) HWY_ATTR { return math::silu(x); });
}

template <bool kClamps>
void multiply_add(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto range = read_options<FloatRange>(options);
  const void* a = inputs[0];
  const void* b = inputs[1];
  const void* c = inputs[2];
  for (size_t i = 0; i < count; i += kLanes) {
    const F32 sum = hn::MulAdd(load_as<float>(kF32, a, i), load_as<float>(kF32, b, i), load_as<float>(kF32, c, i));
    store_as<float>(kClamps ? math::clamp(sum, range.min, range.max) : sum, output, i, count);
  }
}

void cube(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += kLanes) {
    const F32 x = load_as<float>(kF32, input, i);
    store_as<float>(x * x * x, output, i, count);
  }
}

template <UnaryKind kRoot>
void half_power(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  apply(inputs, output, count, [](F32 x) HWY_ATTR {
    return evaluate<kRoot>(hn::IfThenElse(hn::Or(hn::IsInf(x), x == hn::Zero(kF32)), hn::Abs(x), x), {});
  });
}

void divide_by(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const F32 divisor = math::splat(read_options<float>(options));
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += kLanes)
    store_as<float>(load_as<float>(kF32, input, i) / divisor, output, i, count);
}

Map::Function float_unary(UnaryKind kind) {
  using enum UnaryKind;
  return choose<kAbs, kCeil, kClamp, kCos, kElu, kExp, kFloor, kGelu, kGeluTanh, kHardSwish, kLeakyRelu, kLog,
                kLogistic, kNeg, kRound, kRsqrt, kSign, kSin, kSqrt, kSquare, kTanh>(kind);
}

Map::Function float_binary(BinaryKind kind, bool clamps) {
  using enum BinaryKind;
  if (clamps) return choose<true, kAdd, kSub, kMul, kDiv>(kind);
#if HWY_MAX_BYTES >= 32
  if (kind == kPow) return binary<kPow>;
#endif
  return choose<false, kAdd, kSub, kMul, kDiv, kMaximum, kMinimum, kSquaredDifference, kPRelu, kAtan2>(kind);
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

Map float_unary(UnaryKind kind, const UnaryOptions& options) { return {FL_DISPATCH(float_unary)(kind), options}; }

Map silu() { return FL_DISPATCH(silu); }

Map multiply_add(FloatRange range) {
  return {range != FloatRange{} ? FL_DISPATCH(multiply_add<true>) : FL_DISPATCH(multiply_add<false>), range};
}

Map cube() { return FL_DISPATCH(cube); }

Map half_power(bool negative) {
  return negative ? FL_DISPATCH(half_power<UnaryKind::kRsqrt>) : FL_DISPATCH(half_power<UnaryKind::kSqrt>);
}

Map divide_by(float divisor) { return {FL_DISPATCH(divide_by), divisor}; }

Map float_binary(BinaryKind kind, FloatRange range) {
  if (is_comparison(kind)) return comparison(kind, DType::kFloat32);
  const Map::Function function = FL_DISPATCH(float_binary)(kind, range != FloatRange{});
  return function != nullptr ? Map(function, range) : scalar_binary(kind, DType::kFloat32, range);
}

}  // namespace fastlite::compute
#endif
