#include <span>

#include "compute/elementwise/quantized.h"

#define HWY_TARGET_INCLUDE "compute/elementwise/bytes.cc"
#include "compute/simd/foreach_target.h"

#include "compute/elementwise/map-inl.h"
#include "compute/epilogue/packing-inl.h"

// Sums and products of whole vectors of bytes. Widening by interleaving and narrowing by packing both keep within each
// 16 bytes, so together they keep the order. Signed bytes are moved up by 128 on the way in.
FL_SIMD_BEGIN
namespace {

template <int kHalf, typename WideTag, typename Vector>
HWY_INLINE hn::Vec<WideTag> join(WideTag wide, Vector low, Vector high) {
  const hn::DFromV<Vector> tag;
  return hn::BitCast(wide, kHalf == 0 ? hn::InterleaveLower(tag, low, high) : hn::InterleaveUpper(tag, low, high));
}

// `combine` takes two vectors of 16-bit operands, and writes two vectors of results without the zero point.
template <int kOffset, typename Packer, typename Combine>
HWY_INLINE void map_bytes(Map::Inputs inputs, void* output, size_t count, const Packer pack, const Combine& combine) {
  const U8 flip = hn::Set(kU8, kOffset);
  const U8 zero = hn::Zero(kU8);
  const void* left = inputs[0];
  const void* right = inputs[1];
  for (size_t i = 0; i < count; i += kVectorBytes) {
    const U8 a = load_as<uint8_t>(kU8, left, i) ^ flip;
    const U8 b = load_as<uint8_t>(kU8, right, i) ^ flip;
    I32 results[4];
    combine(join<0>(kI16, a, zero), join<0>(kI16, b, zero), results);
    combine(join<1>(kI16, a, zero), join<1>(kI16, b, zero), results + 2);
    store_as<uint8_t>(pack.in_blocks(results), output, i, count);
  }
}

// Adds the products of the first and of the last four of each eight lanes to two vectors of sums.
HWY_INLINE void add_products(I16 a, I16 b, I32* sums) {
#if HWY_TARGET_IS_NEON
  sums[0] = hn::ReorderWidenMulAccumulate(kI32, a, b, sums[0], sums[1]);
#else
  sums[0] += join<0>(kI32, a * b, hn::MulHigh(a, b));
  sums[1] += join<1>(kI32, a * b, hn::MulHigh(a, b));
#endif
}

// Likewise for each operand times its factor. x86 multiplies pairs of them at once.
HWY_INLINE void add_weighted(I16 a, int32_t a_factor, I16 b, int32_t b_factor, I32* sums) {
#if HWY_TARGET_IS_NEON
  add_products(a, hn::Set(kI16, a_factor), sums);
  add_products(b, hn::Set(kI16, b_factor), sums);
#else
  const I16 factors = hn::BitCast(kI16, hn::Set(kI32, (a_factor & 0xFFFF) | b_factor << 16));
  sums[0] += hn::WidenMulPairwiseAdd(kI32, join<0>(kI16, a, b), factors);
  sums[1] += hn::WidenMulPairwiseAdd(kI32, join<1>(kI16, a, b), factors);
#endif
}

template <int kOffset, typename Scaler>
void multiply_bytes(Map::Inputs inputs, void* output, size_t count, const ScaledProduct& product) {
  const I16 a_zero = hn::Set(kI16, static_cast<int16_t>(product.a_zero_point + kOffset));
  const I16 b_zero = hn::Set(kI16, static_cast<int16_t>(product.b_zero_point + kOffset));
  const Scaler scale(hn::Set(kF32, product.scale));
  const typename Scaler::Packer pack(product.zero_point, product.range);
  map_bytes<kOffset>(inputs, output, count, pack, [&](I16 a, I16 b, I32* results) HWY_ATTR {
    results[0] = results[1] = hn::Set(kI32, Scaler::kSumOffset);
    add_products(a - a_zero, b - b_zero, results);
    results[0] = scale(results[0]);
    results[1] = scale(results[1]);
  });
}

}  // namespace

template <int kOffset>
void fast_add(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto add = read_options<QuantizedAdd>(options);
  const I32 offset = hn::Set(kI32, add.offset - kOffset * (add.own_factor + add.residual_factor));
  const I32 shift = hn::Set(kI32, add.shift);
  const auto sum = [&](I16 a, I16 b, I32* results) HWY_ATTR {
    // The factors have 22 bits. Split in two, they multiply the 16-bit operands and 128 times those.
    results[0] = results[1] = offset;
    add_weighted(a, add.own_factor & 127, b, add.residual_factor & 127, results);
    add_weighted(hn::ShiftLeft<7>(a), add.own_factor >> 7, hn::ShiftLeft<7>(b), add.residual_factor >> 7, results);
    for (I32& total : std::span(results, 2)) {
      total = HWY_TARGET == HWY_SSE2 ? hn::ShiftRightSame(total, add.shift) : total >> shift;
    }
  };
  map_bytes<kOffset>(inputs, output, count, BytePacker(add.zero_point, add.clamp), sum);
}

template <int kOffset>
void fast_multiply(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const auto product = read_options<ScaledProduct>(options);
  if constexpr (kConvertsSlowly) {
    if (255 * 255 * product.scale < kBoundOfScaledSums)
      return multiply_bytes<kOffset, BoundedScaler>(inputs, output, count, product);
  }
  multiply_bytes<kOffset, ConvertingScaler>(inputs, output, count, product);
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
