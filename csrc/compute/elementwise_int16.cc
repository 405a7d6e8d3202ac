#include "compute/elementwise_int16.h"

#define HWY_TARGET_INCLUDE "compute/elementwise_int16.cc"
#include "compute/foreach_target.h"

#include "compute/map-inl.h"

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

Map shifted_sum(const ShiftedSum& parameters) { return {FL_DISPATCH(shifted_sum), parameters}; }

}  // namespace fastlite::compute
#endif
