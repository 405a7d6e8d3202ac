// Included once for each target.
#if defined(FASTLITE_LOOKUP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_LOOKUP_INL_H
#undef FASTLITE_LOOKUP_INL_H
#else
#define FASTLITE_LOOKUP_INL_H
#endif

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN

// Of the 2^kBits groups of 16 entries from `table` on, and of those 128 entries further, picks each byte's.
template <int kBits>
HWY_INLINE U8 look_up_by_shuffles(const uint8_t* table, U8 bytes) {
  if constexpr (kBits == 0) {
    // A shuffle gives zero where the index's top bit is set.
    const U8 index = bytes & hn::Set(kU8, 0x8F);
    return hn::TableLookupBytesOr0(hn::LoadDup128(kU8, table), index) |
           hn::TableLookupBytesOr0(hn::LoadDup128(kU8, table + 128), index ^ hn::Set(kU8, 0x80));
  } else {
    constexpr uint8_t kHalf = 8 << kBits;
    return hn::IfThenElse(hn::TestBit(bytes, hn::Set(kU8, kHalf)), look_up_by_shuffles<kBits - 1>(table + kHalf, bytes),
                          look_up_by_shuffles<kBits - 1>(table, bytes));
  }
}

#if HWY_ARCH_ARM_A64
// An index past a quarter of the table gives zero. The instruction that merges as it looks up is slower than the two
// apart.
HWY_INLINE U8 look_up_in_quarters(uint8x16x4_t a, uint8x16x4_t b, uint8x16x4_t c, uint8x16x4_t d, U8 bytes) {
  const auto from = [&](uint8_t start) { return (bytes ^ hn::Set(kU8, start)).raw; };
  return (U8(vqtbl4q_u8(a, from(0))) | U8(vqtbl4q_u8(b, from(64)))) |
         (U8(vqtbl4q_u8(c, from(128))) | U8(vqtbl4q_u8(d, from(192))));
}
#endif

// Replaces each byte by its entry in a table of 256. `permutes` is cpu().byte_permutes.
HWY_INLINE U8 look_up(const uint8_t* table, U8 bytes, [[maybe_unused]] bool permutes) {
#if HWY_TARGET == HWY_AVX3
  if (HWY_LIKELY(permutes)) {
    U8 low = hn::LoadU(kU8, table);
    U8 high = hn::LoadU(kU8, table + 128);
    asm("vpermt2b %2, %1, %0" : "+v"(low.raw) : "v"(bytes.raw), "v"(hn::LoadU(kU8, table + 64).raw));
    asm("vpermt2b %2, %1, %0" : "+v"(high.raw) : "v"(bytes.raw), "v"(hn::LoadU(kU8, table + 192).raw));
    return hn::IfThenElse(hn::RebindMask(kU8, hn::IsNegative(hn::BitCast(kI8, bytes))), high, low);
  }
#endif
#if HWY_ARCH_ARM_A64
  return look_up_in_quarters(vld1q_u8_x4(table), vld1q_u8_x4(table + 64), vld1q_u8_x4(table + 128),
                             vld1q_u8_x4(table + 192), bytes);
#elif HWY_TARGET == HWY_SSE2 || HWY_TARGET == HWY_EMU128
  HWY_ALIGN uint8_t lanes[kVectorBytes];
  hn::Store(bytes, kU8, lanes);
  for (uint8_t& lane : lanes) lane = table[lane];
  return hn::Load(kU8, lanes);
#else
  return look_up_by_shuffles<3>(table, bytes);
#endif
}

FL_SIMD_END

#endif
