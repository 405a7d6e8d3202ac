// Included once for each target.
#if defined(FASTLITE_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_DOT_INL_H
#undef FASTLITE_DOT_INL_H
#else
#define FASTLITE_DOT_INL_H
#endif

#include "compute/simd/cpu.h"
#include "compute/simd/simd-inl.h"

// The integer dot steps. Write a loop as a template on the policy, and choose with
// `cpu().byte_dot ? loop<NativeDot> : loop<PortableDot>`. Both are exact, and wrap on overflow.
//   quads(sums, activations, weights): each lane gains four products of a DotByte and an int8.
//   pairs(sums, activations, weights): each lane gains two products of int16s.
FL_SIMD_BEGIN

struct PortableDot {
  static HWY_INLINE I32 pairs(I32 sums, I32 activations, I32 weights) {
    const I32 products = hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, activations), hn::BitCast(kI16, weights));
#if HWY_TARGET == HWY_AVX2
    // Otherwise GCC moves a tile's sums from register to register, and spills one.
    asm volatile("vpaddd %1, %0, %0" : "+x"(sums.raw) : "x"(products.raw));
    return sums;
#else
    return sums + products;
#endif
  }

  static HWY_INLINE I32 quads(I32 sums, I32 activations, I32 weights) {
#if HWY_TARGET_IS_NEON
    // A tile narrows each operand once, which leaves four instructions for each product.
    const auto front = [](I32 bytes) { return vreinterpret_s8_s16(vmovn_s32(bytes.raw)); };
    const auto back = [](I32 bytes) { return vreinterpret_s8_s16(vshrn_n_s32(bytes.raw, 16)); };
    const int32x4_t half = vpadalq_s16(sums.raw, vmull_s8(front(activations), front(weights)));
    return I32(vpadalq_s16(half, vmull_s8(back(activations), back(weights))));
#else
    // The instruction that multiplies bytes saturates, so they are widened first.
    sums = pairs(sums, even_bytes<DotByte>(activations), even_bytes<int8_t>(weights));
    return pairs(sums, odd_bytes<DotByte>(activations), odd_bytes<int8_t>(weights));
#endif
  }

  template <typename Byte>
  static HWY_INLINE I32 odd_bytes(I32 bytes) {
    const hn::ScalableTag<hwy::MakeWide<Byte>> wide;
    return hn::BitCast(kI32, hn::ShiftRight<8>(hn::BitCast(wide, bytes)));
  }

  template <typename Byte>
  static HWY_INLINE I32 even_bytes(I32 bytes) {
    if constexpr (hwy::IsSigned<Byte>()) {
      return odd_bytes<Byte>(hn::BitCast(kI32, hn::ShiftLeft<8>(hn::BitCast(kI16, bytes))));
    } else {
      return bytes & hn::Set(kI32, 0x00FF00FF);
    }
  }
};

// Assembly, because compilers copy the accumulator around the intrinsics, and so that no further target is needed.
#if HWY_TARGET == HWY_AVX3

struct NativeDot {
  static HWY_INLINE I32 quads(I32 sums, I32 activations, I32 weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(activations.raw), "v"(weights.raw));
    return sums;
  }
  static HWY_INLINE I32 pairs(I32 sums, I32 activations, I32 weights) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(activations.raw), "v"(weights.raw));
    return sums;
  }
};

#elif HWY_TARGET == HWY_AVX2

struct NativeDot {
  static HWY_INLINE I32 quads(I32 sums, I32 activations, I32 weights) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(activations.raw), "x"(weights.raw));
    return sums;
  }
  static HWY_INLINE I32 pairs(I32 sums, I32 activations, I32 weights) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(activations.raw), "x"(weights.raw));
    return sums;
  }
};

#elif HWY_ARCH_ARM_A64

#ifdef __ARM_FEATURE_DOTPROD
#define FL_ALLOW_DOT
#else
#define FL_ALLOW_DOT ".arch armv8.2-a+dotprod\n"
#endif

struct NativeDot : PortableDot {
  static HWY_INLINE I32 quads(I32 sums, I32 activations, I32 weights) {
    asm(FL_ALLOW_DOT "sdot %0.4s, %2.16b, %1.16b" : "+w"(sums.raw) : "w"(activations.raw), "w"(weights.raw));
    return sums;
  }
};

#else

using NativeDot = PortableDot;

#endif

FL_SIMD_END

#endif
