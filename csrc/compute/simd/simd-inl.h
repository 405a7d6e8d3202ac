// Included once for each target.
#if defined(FASTLITE_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_SIMD_INL_H
#undef FASTLITE_SIMD_INL_H
#else
#define FASTLITE_SIMD_INL_H
#endif

#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"

#if HWY_ARCH_ARM_V7
// ARMv7's NEON only estimates quotients and roots, so Highway's are inexact, and wrong for huge values. These take
// their place, and use the scalar unit.
HWY_BEFORE_NAMESPACE();
namespace hwy::HWY_NAMESPACE {
HWY_INLINE Vec128<float> operator/(Vec128<float> a, Vec128<float> b) { return Vec128<float>(a.raw / b.raw); }
HWY_INLINE Vec128<float> Sqrt(Vec128<float> v) {
  for (int lane = 0; lane < 4; ++lane) v.raw[lane] = __builtin_sqrtf(v.raw[lane]);
  return v;
}
}  // namespace hwy::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

// The vocabulary of every SIMD file. Vectors have a fixed size on all targets, so arrays and operators work.
FL_SIMD_BEGIN

#define FL_UNROLL _Pragma("GCC unroll 32")

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr int kVectorBytes = HWY_MAX_BYTES;
inline constexpr int kLanes = kVectorBytes / 4;  // of 32 bits
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<int32_t> kI32;
inline constexpr hn::ScalableTag<uint32_t> kU32;
inline constexpr hn::ScalableTag<int16_t> kI16;
inline constexpr hn::ScalableTag<uint16_t> kU16;
inline constexpr hn::ScalableTag<int8_t> kI8;
inline constexpr hn::ScalableTag<uint8_t> kU8;

using F32 = hn::Vec<hn::ScalableTag<float>>;
using I32 = hn::Vec<hn::ScalableTag<int32_t>>;
using U32 = hn::Vec<hn::ScalableTag<uint32_t>>;
using I16 = hn::Vec<hn::ScalableTag<int16_t>>;
using U16 = hn::Vec<hn::ScalableTag<uint16_t>>;
using I8 = hn::Vec<hn::ScalableTag<int8_t>>;
using U8 = hn::Vec<hn::ScalableTag<uint8_t>>;

// kLanes elements of a narrower type.
template <typename T>
using Narrow = hn::Rebind<T, hn::ScalableTag<int32_t>>;

// Stores the first `count` lanes, or all of them if there are no more. Loads need no such care: see kReadSlack.
template <typename Tag>
HWY_INLINE void store_first(hn::Vec<Tag> vector, Tag tag, hn::TFromD<Tag>* to, size_t count) {
  if (HWY_LIKELY(count >= hn::MaxLanes(tag))) {
    hn::StoreU(vector, tag, to);
  } else {
    hn::StoreN(vector, tag, to, count);
  }
}

FL_SIMD_END

#endif
