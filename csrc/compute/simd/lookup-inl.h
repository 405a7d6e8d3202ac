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

#if HWY_TARGET_IS_NEON && HWY_ARCH_ARM_A64
// As look_up, with the table kept in 16 registers.
class ByteLookUp {
 public:
  HWY_INLINE ByteLookUp(const uint8_t* table, bool /*permutes*/)
      : first_(vld1q_u8_x4(table)),
        second_(vld1q_u8_x4(table + 64)),
        third_(vld1q_u8_x4(table + 128)),
        fourth_(vld1q_u8_x4(table + 192)) {}

  // An index past a quarter gives zero. The instruction that merges as it looks up is slower than the two apart.
  HWY_INLINE U8 operator()(U8 bytes) const {
    const auto in = [&](uint8x16x4_t quarter, uint8_t start) {
      return U8(vqtbl4q_u8(quarter, (bytes ^ hn::Set(kU8, start)).raw));
    };
    return (in(first_, 0) | in(second_, 64)) | (in(third_, 128) | in(fourth_, 192));
  }

 private:
  uint8x16x4_t first_, second_, third_, fourth_;
};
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
#if HWY_TARGET_IS_NEON && HWY_ARCH_ARM_A64
  return ByteLookUp(table, false)(bytes);
#elif HWY_TARGET == HWY_SSE2 || HWY_TARGET == HWY_EMU128
  HWY_ALIGN uint8_t lanes[kVectorBytes];
  hn::Store(bytes, kU8, lanes);
  for (uint8_t& lane : lanes) lane = table[lane];
  return hn::Load(kU8, lanes);
#else
  return look_up_by_shuffles<3>(table, bytes);
#endif
}

#if !(HWY_TARGET_IS_NEON && HWY_ARCH_ARM_A64)
struct ByteLookUp {
  const uint8_t* table;
  bool permutes;
  HWY_INLINE U8 operator()(U8 bytes) const { return look_up(table, bytes, permutes); }
};
#endif

FL_SIMD_END

#endif
