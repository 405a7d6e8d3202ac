// Included once for each target.
#if defined(FASTLITE_EPILOGUE_PACKING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_EPILOGUE_PACKING_INL_H
#undef FASTLITE_EPILOGUE_PACKING_INL_H
#else
#define FASTLITE_EPILOGUE_PACKING_INL_H
#endif

#include <bit>
#include <type_traits>

#include "compute/epilogue/epilogue.h"
#include "compute/simd/barrier-inl.h"
#include "compute/simd/fixed_point-inl.h"
#include "compute/simd/simd-inl.h"

// From 32-bit sums to stored bytes, under Rule::kScale.
FL_SIMD_BEGIN

// Packing keeps within each 16 bytes on x86. This puts four packed vectors back in order.
HWY_INLINE U8 in_lane_order(U8 bytes) {
  if constexpr (kVectorBytes == 16) return bytes;
  constexpr int kBlocks = kVectorBytes / 16;
  const I32 lane = hn::Iota(kI32, 0);
  const I32 source = hn::ShiftLeft<2>(lane & hn::Set(kI32, kBlocks - 1)) + hn::ShiftRight<kBlocks / 2>(lane);
  return hn::BitCast(kU8, hn::TableLookupLanes(hn::BitCast(kI32, bytes), hn::IndicesFromVec(kI32, source)));
}

// Narrows up to four vectors to Bytes, with saturation. `halve` turns two of them into one of 16-bit lanes.
template <typename Byte, int kVectors, typename Halve>
HWY_INLINE U8 narrow_to(const I32 (&values)[kVectors], const Halve& halve) {
  static_assert(kVectors <= 4);
  constexpr int kLast = kVectors - 1;
  const I16 low = halve(values[0], values[HWY_MIN(1, kLast)]);
  I16 high = low;
  if constexpr (kVectors > 2) high = halve(values[2], values[kLast]);
  return hn::BitCast(kU8, hn::ReorderDemote2To(hn::ScalableTag<Byte>(), low, high));
}

template <typename Byte, int kVectors>
HWY_INLINE U8 saturate_blocks(const I32 (&values)[kVectors], I16 offset) {
  return narrow_to<Byte>(
      values, [&](I32 a, I32 b) HWY_ATTR { return hn::SaturatedAdd(hn::ReorderDemote2To(kI16, a, b), offset); });
}

// The lanes of the vectors in order, plus `offset`, saturated to Bytes.
template <typename Byte = uint8_t, int kVectors>
HWY_INLINE U8 pack_bytes(const I32 (&values)[kVectors], I16 offset) {
  return in_lane_order(saturate_blocks<Byte>(values, offset));
}

// Turns scaled sums into stored bytes. They are packed and clamped as DotBytes, and then get their own sign back.
class BytePacker {
 public:
  HWY_INLINE explicit BytePacker(const IntegerStages& stages) : BytePacker(stages.zero_point, stages.clamp) {}
  HWY_INLINE BytePacker(int32_t zero_point, IntegerRange clamp) : clamps_(clamp != kDotByteRange) {
    const int lift = clamp.min < kDotByteRange.min ? 128 : clamp.max > kDotByteRange.max ? -128 : 0;
    offset_ = hn::Set(kI16, zero_point + lift);
    min_ = hn::Set(kBytes, clamp.min + lift);
    max_ = hn::Set(kBytes, clamp.max + lift);
    sign_ = hn::Set(kU8, lift);
  }

  template <int kVectors>
  HWY_INLINE U8 operator()(const I32 (&values)[kVectors]) const {
    return in_lane_order(in_blocks(values));
  }
  // Each 16 bytes come from the same 16 bytes of the vectors.
  template <int kVectors>
  HWY_INLINE U8 in_blocks(const I32 (&values)[kVectors]) const {
    return clamp(saturate_blocks<DotByte>(values, offset_));
  }
  HWY_INLINE I16 offset() const { return offset_; }
  HWY_INLINE U8 clamp(U8 bytes) const {
    if (HWY_LIKELY(!clamps_)) return bytes;
    return hn::BitCast(kU8, hn::Clamp(hn::BitCast(kBytes, bytes), min_, max_)) ^ sign_;
  }

 private:
  static constexpr hn::ScalableTag<DotByte> kBytes{};

  I16 offset_;
  hn::Vec<hn::ScalableTag<DotByte>> min_, max_;
  U8 sign_;
  bool clamps_;  // beyond saturating
};

// NEON overwrites the sum that it adds to, and a copy of a register takes the place of a multiplication, while a load
// does not. So this loads again for each use.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_afresh(Tag tag, const hn::TFromD<Tag>* from) {
#if HWY_TARGET_IS_NEON
  using Raw = decltype(hn::Zero(tag).raw);
  using Unaligned __attribute__((aligned(4), may_alias)) = Raw;
  return hn::Vec<Tag>(*reinterpret_cast<const volatile Unaligned*>(from));
#else
  return hn::LoadU(tag, from);
#endif
}

// A Scaler is built for one vector of channels, and multiplies sums that started from its kSumOffset. Its Packer makes
// bytes of the results. All Scalers give the same bytes.
struct ConvertingScaler {
  using Packer = BytePacker;
  static constexpr int32_t kSumOffset = 0;
  F32 scale;

  HWY_INLINE explicit ConvertingScaler(F32 factor) : scale(factor) {}
  HWY_INLINE ConvertingScaler(const Epilogue& epilogue, int channel)
      : scale(hn::LoadU(kF32, epilogue.scales + channel)) {}
  HWY_INLINE I32 operator()(I32 sums) const { return nearest_integer(hn::ConvertTo(kF32, sums) * scale); }
};

// The next two are for bounded sums on NEON, and convert nothing. A float between 2^23 and 2^24 holds an integer in its
// lowest bits: an integer added to the float's bits is added to its value, and a float added to it is rounded to an
// integer.
HWY_INLINE I16 low_halves(I32 a, I32 b) { return hn::ConcatEven(kI16, hn::BitCast(kI16, b), hn::BitCast(kI16, a)); }

struct BoundedScaler : ConvertingScaler {
  static constexpr int32_t kSumOffset = std::bit_cast<int32_t>(kMiddleOfIntegers);
  using ConvertingScaler::ConvertingScaler;

  HWY_INLINE I32 operator()(I32 sums) const {
    const F32 middle = hn::Set(kF32, kMiddleOfIntegers);
    return hn::BitCast(kI32, in_register((hn::BitCast(kF32, sums) - middle) * scale) + middle);
  }

  struct Packer : BytePacker {
    using BytePacker::BytePacker;
    template <int kVectors>
    HWY_INLINE U8 in_blocks(const I32 (&values)[kVectors]) const {
      return clamp(narrow_to<DotByte>(values, [&](I32 a, I32 b) HWY_ATTR { return low_halves(a, b) + offset(); }));
    }
    template <int kVectors>
    HWY_INLINE U8 operator()(const I32 (&values)[kVectors]) const {
      return in_blocks(values);
    }
  };
};

// Sums start from 2^23, whose product with a scale is exact, so one multiply-add takes it out again. Negative sums come
// out too near to zero, and saturate all the same.
struct RectifyingScaler {
  static constexpr int32_t kSumOffset = std::bit_cast<int32_t>(kRectifiedSumStart);
  F32 scale;
  const float* bias;

  HWY_INLINE RectifyingScaler(const Epilogue& epilogue, int channel)
      : scale(hn::LoadU(kF32, epilogue.rectifying_scales + channel)), bias(epilogue.bias + channel) {}
  HWY_INLINE I32 operator()(I32 sums) const {
    const F32 product = hn::MulAdd(hn::BitCast(kF32, sums), scale, load_afresh(kF32, bias));
    return hn::BitCast(kI32, product + hn::Set(kF32, kMiddleOfIntegers + kDotByteRange.min));
  }

  struct Packer {
    HWY_INLINE explicit Packer(const IntegerStages& /*stages*/) {}
    template <int kVectors>
    HWY_INLINE U8 operator()(const I32 (&values)[kVectors]) const {
      return narrow_to<DotByte>(values, low_halves);
    }
  };
};

#define FL_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

// Calls visit(std::type_identity<Scaler>()) for the quickest Scaler of those channels. `may_offset` says that the sums
// can start from its kSumOffset.
template <typename Visit>
HWY_INLINE void with_scaler(const Epilogue& epilogue, Span channels, bool may_offset, const Visit& visit) {
  if constexpr (kConvertsSlowly) {
    if (HWY_LIKELY(may_offset && epilogue.bounded_until[channels.begin] >= channels.end)) {
      if (epilogue.rectifying_scales != nullptr) return visit(std::type_identity<RectifyingScaler>());
      return visit(std::type_identity<BoundedScaler>());
    }
  }
  visit(std::type_identity<ConvertingScaler>());
}

FL_SIMD_END

#endif
