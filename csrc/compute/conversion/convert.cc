#include "compute/conversion/convert.h"

#include <cstring>

#define HWY_TARGET_INCLUDE "compute/conversion/convert.cc"
#include "compute/simd/foreach_target.h"

#include "compute/elementwise/map-inl.h"
#include "compute/simd/fixed_point-inl.h"
#include "compute/simd/math-inl.h"

FL_SIMD_BEGIN
namespace {

// Without instructions for float16, Highway's own conversions leave out the infinities and NaN.
template <typename T>
constexpr bool kConvertsByBits =
    hwy::IsSame<T, hwy::float16_t>() && HWY_TARGET != HWY_AVX2 && HWY_TARGET != HWY_AVX3 && !HWY_ARCH_ARM_A64;
constexpr int32_t kExponentGap = (127 - 15) << 23;

[[maybe_unused]] HWY_INLINE F32 from_half_bits(I32 half) {
  const I32 size = half & hn::Set(kI32, 0x7FFF);
  const I32 denormal = hn::BitCast(kI32, hn::ConvertTo(kF32, size) * math::splat(0x1p-24F));
  const I32 gap = hn::Set(kI32, kExponentGap);
  const I32 normal = hn::ShiftLeft<13>(size) + hn::IfThenElse(size < hn::Set(kI32, 0x7C00), gap, gap + gap);
  const I32 bits = hn::IfThenElse(size < hn::Set(kI32, 0x400), denormal, normal);
  return hn::BitCast(kF32, bits | hn::ShiftLeft<16>(half ^ size));
}

[[maybe_unused]] HWY_INLINE I32 to_half_bits(F32 x) {
  const I32 size = hn::BitCast(kI32, hn::Abs(x));
  // Adding a half rounds to the denormals' step.
  const I32 denormal = hn::BitCast(kI32, hn::Abs(x) + math::splat(0.5F)) - hn::BitCast(kI32, math::splat(0.5F));
  const I32 odd = hn::ShiftRight<13>(size) & hn::Set(kI32, 1);
  const I32 normal =
      hn::Min(hn::ShiftRight<13>(size + odd + hn::Set(kI32, 0xFFF - kExponentGap)), hn::Set(kI32, 0x7C00));
  I32 bits = hn::IfThenElse(size < hn::Set(kI32, kExponentGap + (1 << 23)), denormal, normal);
  bits = hn::IfThenElse(size > hn::BitCast(kI32, hn::Inf(kF32)), hn::Set(kI32, 0x7E00), bits);
  return bits | (hn::ShiftRight<16>(hn::BitCast(kI32, x)) & hn::Set(kI32, 0x8000));
}

template <typename From>
void to_float(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += kLanes) {
    if constexpr (kConvertsByBits<From>) {
      store_as<float>(from_half_bits(load_as<uint16_t>(kI32, input, i)), output, i, count);
    } else {
      store_as<float>(load_as<From>(kF32, input, i), output, i, count);
    }
  }
}

template <typename To>
void from_float(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += kLanes) {
    const F32 x = load_as<float>(kF32, input, i);
    if constexpr (hwy::IsSame<To, bool>()) {
      store_bools(kF32, hn::Not(x == hn::Zero(kF32)), output, i, count);
    } else if constexpr (kConvertsByBits<To>) {
      store_as<uint16_t>(to_half_bits(x), output, i, count);
    } else if constexpr (hwy::IsSpecialFloat<To>()) {
      store_as<To>(x, output, i, count);
    } else {
      store_as<To>(hn::ConvertTo(kI32, hn::IfThenElse(hn::IsNaN(x), hn::Inf(kF32), x)), output, i, count);
    }
  }
}

template <typename From>
void dequantize_run(const void* input, void* output, size_t count, float scale, int32_t zero_point) {
  for (size_t i = 0; i < count; i += kLanes) {
    const I32 steps = load_as<From>(kI32, input, i) - hn::Set(kI32, zero_point);
    store_as<float>(hn::ConvertTo(kF32, steps) * math::splat(scale), output, i, count);
  }
}

template <typename From>
void dequantize_from(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto quantizer = read_options<Quantizer>(options);
  dequantize_run<From>(inputs[0], output, count, quantizer.scale, quantizer.zero_point);
}

// Truncating this rounds ties away from zero.
HWY_INLINE F32 nudged(F32 x) { return x + hn::CopySignToAbs(math::splat(0.49999997F), x); }

template <typename To, bool kExact>
void quantize_to(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto quantizer = read_options<Quantizer>(options);
  const F32 factor = math::splat(kExact ? quantizer.scale : 1 / quantizer.scale);
  const F32 min = math::splat(static_cast<float>(quantizer.range.min - quantizer.zero_point));
  const F32 max = math::splat(static_cast<float>(quantizer.range.max - quantizer.zero_point));
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += kLanes) {
    const F32 x = load_as<float>(kF32, input, i);
    // In this order, NaN gives the lower limit.
    const F32 steps = math::at_most(math::at_least(min, kExact ? x / factor : x * factor), max);
    const I32 rounded = kExact ? hn::ConvertInRangeTo(kI32, nudged(steps)) : nearest_integer(steps);
    store_as<To>(rounded + hn::Set(kI32, quantizer.zero_point), output, i, count);
  }
}

}  // namespace

void snap_to(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto grid = read_options<Grid>(options);
  const F32 origin = math::splat(grid.range.min);
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += kLanes) {
    const F32 distance = math::clamp(load_as<float>(kF32, input, i), grid.range.min, grid.range.max) - origin;
    // The limit keeps the product from being fused with the nudge, which would move the ties.
    const F32 steps = math::at_least(distance * math::splat(1 / grid.step), hn::Zero(kF32));
    store_as<float>(hn::MulAdd(hn::Trunc(nudged(steps)), math::splat(grid.step), origin), output, i, count);
  }
}

void round_away(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += kLanes) {
    store_as<float>(hn::Trunc(nudged(load_as<float>(kF32, input, i))), output, i, count);
  }
}

Map::Function dequantize(DType from) {
  if (from == DType::kInt8) return dequantize_from<int8_t>;
  if (from == DType::kUInt8 || from == DType::kBool) return dequantize_from<uint8_t>;
  if (from == DType::kInt16) return dequantize_from<int16_t>;
  if (from == DType::kUInt16) return dequantize_from<uint16_t>;
  return from == DType::kInt32 ? dequantize_from<int32_t> : nullptr;
}

Map::Function quantize(DType to, bool exact) {
  if (to == DType::kInt8) return exact ? quantize_to<int8_t, true> : quantize_to<int8_t, false>;
  if (to == DType::kUInt8) return exact ? quantize_to<uint8_t, true> : quantize_to<uint8_t, false>;
  return to == DType::kInt16 ? quantize_to<int16_t, true> : nullptr;
}

// The casts from float32 to the types that are no wider, and to it from the floats of 16 bits.
Map::Function direct_cast(DType from, DType to) {
  using enum DType;
  if (from == kFloat32) {
    if (to == kFloat16) return from_float<hwy::float16_t>;
    if (to == kBFloat16) return from_float<hwy::bfloat16_t>;
    if (to == kInt8) return from_float<int8_t>;
    if (to == kUInt8) return from_float<uint8_t>;
    if (to == kInt16) return from_float<int16_t>;
    if (to == kUInt16) return from_float<uint16_t>;
    if (to == kInt32) return from_float<int32_t>;
    if (to == kBool) return from_float<bool>;
  } else if (to == kFloat32) {
    if (from == kFloat16) return to_float<hwy::float16_t>;
    if (from == kBFloat16) return to_float<hwy::bfloat16_t>;
  }
  return nullptr;
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {
namespace {

Map copy(size_t size) {
  return Map::from([size](Map::Inputs inputs, void* output, size_t count) {
    if (inputs[0] != output) std::memcpy(output, inputs[0], count * size);
  });
}

Map cast_through_float(DType from, DType to) {
  if (from == DType::kFloat32 || to == DType::kFloat32) return {};
  const Conversion first = conversion_from(from, DType::kFloat32);
  const Map second = cast(DType::kFloat32, to);
  return first.map && second ? with_conversions(second, {first}, {{}, element_size(to)}) : Map();
}

}  // namespace

Map cast(DType from, DType to) {
  using enum DType;
  const auto is_integer = [](DType type) { return is_one_of(type, kInt8, kUInt8, kInt16, kUInt16, kInt32, kUInt32); };
  if (from == to || ((is_integer(from) || from == kBool) && is_integer(to) && element_bits(from) == element_bits(to))) {
    return copy(element_size(from));
  }
  if (const Map::Function function = FL_DISPATCH(direct_cast)(from, to)) return function;
  if (Map map = to == kFloat32 ? dequantize(from, 1, 0) : Map()) return map;
  if (Map map = plain_cast(from, to)) return map;
  return cast_through_float(from, to);
}

Conversion conversion_from(DType stored, DType working) {
  return {stored == working ? Map() : cast(stored, working), element_size(stored)};
}

Conversion conversion_to(DType stored, DType working) {
  return {stored == working ? Map() : cast(working, stored), element_size(stored)};
}

Map working_in(DType working, Map map, std::initializer_list<DType> inputs, DType output) {
  if (!map) return map;
  std::vector<Conversion> conversions;
  for (const DType input : inputs) conversions.push_back(conversion_from(input, working));
  return with_conversions(std::move(map), std::move(conversions),
                          conversion_to(output, output == DType::kBool ? output : working));
}

Map dequantize(DType from, float scale, int32_t zero_point) {
  return {FL_DISPATCH(dequantize)(from), Quantizer{scale, zero_point, {}}};
}

Map quantize(DType to, const Quantizer& quantizer) { return {FL_DISPATCH(quantize)(to, quantizer.exact), quantizer}; }

Map snap_to(const Grid& grid) { return {FL_DISPATCH(snap_to), grid}; }

Map round_away() { return FL_DISPATCH(round_away); }

}  // namespace fastlite::compute
#endif
