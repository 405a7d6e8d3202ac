#include "compute/elementwise/quantized.h"

#define HWY_TARGET_INCLUDE "compute/elementwise/bytes.cc"
#include "compute/simd/foreach_target.h"

#include "compute/elementwise/map-inl.h"
#include "compute/simd/fixed_point-inl.h"

// Sums and products of whole vectors of bytes. Widening by interleaving and narrowing by packing both keep within each
// 16 bytes, so together they keep the order. Signed bytes are moved up by 128 on the way in, and back on the way out.
FL_SIMD_BEGIN
namespace {

template <int kHalf, typename WideTag, typename Vector>
HWY_INLINE hn::Vec<WideTag> join(WideTag wide, Vector low, Vector high) {
  const hn::DFromV<Vector> tag;
  return hn::BitCast(wide, kHalf == 0 ? hn::InterleaveLower(tag, low, high) : hn::InterleaveUpper(tag, low, high));
}

// `combine` takes two vectors of 16-bit operands, and gives their results without the zero point.
template <int kOffset, typename Combine>
HWY_INLINE void map_bytes(Map::Inputs inputs, void* output, size_t count, int32_t zero_point, IntegerRange range,
                          const Combine& combine) {
  const U8 flip = hn::Set(kU8, kOffset);
  const U8 zero = hn::Zero(kU8);
  const I16 offset = hn::Set(kI16, static_cast<int16_t>(zero_point + kOffset));
  const U8 min = hn::Set(kU8, static_cast<uint8_t>(range.min + kOffset));
  const U8 max = hn::Set(kU8, static_cast<uint8_t>(range.max + kOffset));
  const void* left = inputs[0];
  const void* right = inputs[1];
  for (size_t i = 0; i < count; i += kVectorBytes) {
    const U8 a = load_as<uint8_t>(kU8, left, i) ^ flip;
    const U8 b = load_as<uint8_t>(kU8, right, i) ^ flip;
    const I16 low = hn::SaturatedAdd(combine(join<0>(kI16, a, zero), join<0>(kI16, b, zero)), offset);
    const I16 high = hn::SaturatedAdd(combine(join<1>(kI16, a, zero), join<1>(kI16, b, zero)), offset);
    store_as<uint8_t>(hn::Clamp(hn::ReorderDemote2To(kU8, low, high), min, max) ^ flip, output, i, count);
  }
}

}  // namespace

template <int kOffset>
void fast_add(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto add = read_options<QuantizedAdd>(options);
  // The factors have 22 bits. Split in two, they multiply pairs of 16-bit operands and of 128 times those.
  const auto pair = [](int32_t first, int32_t second)
                        HWY_ATTR { return hn::BitCast(kI16, hn::Set(kI32, (first & 0xFFFF) | second << 16)); };
  const I16 fine = pair(add.own_factor & 127, add.residual_factor & 127);
  const I16 coarse = pair(add.own_factor >> 7, add.residual_factor >> 7);
  const I32 offset = hn::Set(kI32, add.offset - kOffset * (add.own_factor + add.residual_factor));
  const I32 shift = hn::Set(kI32, add.shift);
  const auto sum = [&](I16 pairs) HWY_ATTR {
    const I32 total = hn::WidenMulPairwiseAdd(kI32, pairs, fine) + offset +
                      hn::WidenMulPairwiseAdd(kI32, hn::ShiftLeft<7>(pairs), coarse);
    return HWY_TARGET == HWY_SSE2 ? hn::ShiftRightSame(total, add.shift) : total >> shift;
  };
  map_bytes<kOffset>(inputs, output, count, add.zero_point, add.clamp, [&](I16 a, I16 b) HWY_ATTR {
    return hn::ReorderDemote2To(kI16, sum(join<0>(kI16, a, b)), sum(join<1>(kI16, a, b)));
  });
}

template <int kOffset>
void fast_multiply(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto product = read_options<ScaledProduct>(options);
  const I16 a_zero = hn::Set(kI16, static_cast<int16_t>(product.a_zero_point + kOffset));
  const I16 b_zero = hn::Set(kI16, static_cast<int16_t>(product.b_zero_point + kOffset));
  const F32 scale = hn::Set(kF32, product.scale);
  const auto steps = [&](I32 exact) HWY_ATTR { return nearest_integer(hn::ConvertTo(kF32, exact) * scale); };
  map_bytes<kOffset>(inputs, output, count, product.zero_point, product.range, [&](I16 a, I16 b) HWY_ATTR {
    const I16 low = (a - a_zero) * (b - b_zero);
    const I16 high = hn::MulHigh(a - a_zero, b - b_zero);
    return hn::ReorderDemote2To(kI16, steps(join<0>(kI32, low, high)), steps(join<1>(kI32, low, high)));
  });
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

Map fast_add(DType type, const QuantizedAdd& parameters) {
  return {type == DType::kInt8 ? FL_DISPATCH(fast_add<128>) : FL_DISPATCH(fast_add<0>), parameters};
}

Map fast_multiply(DType type, const ScaledProduct& parameters) {
  return {type == DType::kInt8 ? FL_DISPATCH(fast_multiply<128>) : FL_DISPATCH(fast_multiply<0>), parameters};
}

}  // namespace fastlite::compute
#endif
