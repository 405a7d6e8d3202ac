#include "compute/elementwise/int16.h"

#include <array>

#define HWY_TARGET_INCLUDE "compute/elementwise/int16.cc"
#include "compute/simd/foreach_target.h"

#include "compute/elementwise/map-inl.h"
#include "compute/simd/fixed_point-inl.h"

FL_SIMD_BEGIN
namespace {

HWY_INLINE I16 shift_right(I16 x, int bits) {
  const U16 half = hn::Set(kU16, static_cast<uint16_t>((1 << bits) >> 1));
  const I16 magnitude = hn::BitCast(kI16, hn::ShiftRightSame(hn::BitCast(kU16, hn::Abs(x)) + half, bits));
  return hn::IfNegativeThenElse(x, hn::Neg(magnitude), magnitude);
}

}  // namespace

void saturating_negation(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += hn::Lanes(kI16)) {
    store_as<int16_t>(hn::SaturatedSub(hn::Zero(kI16), load_as<int16_t>(kI16, input, i)), output, i, count);
  }
}

void multiply_int16(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const F32 factor = hn::Set(kF32, read_options<float>(options));
  const void* input = inputs[0];
  const auto product = [&](size_t at) HWY_ATTR {
    return nearest_integer(hn::ConvertTo(kF32, load_as<int16_t>(kI32, input, at)) * factor);
  };
  for (size_t i = 0; i < count; i += hn::Lanes(kI16)) {
    store_as<int16_t>(hn::OrderedDemote2To(kI16, product(i), product(i + kLanes)), output, i, count);
  }
}

// Even and odd elements each go to the upper half of a 32-bit lane, which scales both sides alike and needs no shuffle.
template <bool kOrEqual>
void less_int16(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto scales = read_options<std::array<float, 2>>(options);
  const F32 a_scale = hn::Set(kF32, scales[0]);
  const F32 b_scale = hn::Set(kF32, scales[1]);
  const auto less = [&](I32 a, I32 b) HWY_ATTR {
    const F32 x = hn::ConvertTo(kF32, a) * a_scale;
    const F32 y = hn::ConvertTo(kF32, b) * b_scale;
    return hn::RebindMask(kI32, kOrEqual ? x <= y : x < y);
  };
  const I32 upper = hn::Set(kI32, -0x10000);
  const void* left = inputs[0];
  const void* right = inputs[1];
  for (size_t i = 0; i < count; i += hn::Lanes(kI16)) {
    const I32 a = hn::BitCast(kI32, load_as<int16_t>(kI16, left, i));
    const I32 b = hn::BitCast(kI32, load_as<int16_t>(kI16, right, i));
    const I32 even = hn::IfThenElseZero(less(hn::ShiftLeft<16>(a), hn::ShiftLeft<16>(b)), hn::Set(kI32, 1));
    const I32 both = hn::MaskedAddOr(even, less(a & upper, b & upper), even, hn::Set(kI32, 0x10000));
    store_as<uint8_t>(hn::TruncateTo(hn::Rebind<uint8_t, decltype(kU16)>(), hn::BitCast(kU16, both)), output, i, count);
  }
}

void shifted_sum(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto [a_bits, b_bits, subtracts, range] = read_options<ShiftedSum>(options);
  const I16 min = hn::Set(kI16, static_cast<int16_t>(range.min));
  const I16 max = hn::Set(kI16, static_cast<int16_t>(range.max));
  const void* left = inputs[0];
  const void* right = inputs[1];
  for (size_t i = 0; i < count; i += hn::Lanes(kI16)) {
    const I16 a = shift_right(load_as<int16_t>(kI16, left, i), a_bits);
    const I16 b = shift_right(load_as<int16_t>(kI16, right, i), b_bits);
    const I16 sum = subtracts ? hn::SaturatedSub(a, b) : hn::SaturatedAdd(a, b);
    store_as<int16_t>(hn::Clamp(sum, min, max), output, i, count);
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

Map saturating_negation() { return FL_DISPATCH(saturating_negation); }

Map multiply_int16(float factor) { return {FL_DISPATCH(multiply_int16), factor}; }

Map order_int16(BinaryKind kind, float a_scale, float b_scale) {
  using enum BinaryKind;
  if (kind == kGreater || kind == kGreaterEqual) {
    return swapped(order_int16(kind == kGreater ? kLess : kLessEqual, b_scale, a_scale));
  }
  return {kind == kLess ? FL_DISPATCH(less_int16<false>) : FL_DISPATCH(less_int16<true>), std::array{a_scale, b_scale}};
}

Map shifted_sum(const ShiftedSum& parameters) { return {FL_DISPATCH(shifted_sum), parameters}; }

}  // namespace fastlite::compute
#endif
