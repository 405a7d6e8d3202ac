// Included once for each target.
#if defined(FASTLITE_BLOCK_GEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_BLOCK_GEMM_INL_H
#undef FASTLITE_BLOCK_GEMM_INL_H
#else
#define FASTLITE_BLOCK_GEMM_INL_H
#endif

#include "compute/gemm/block_gemm.h"
#include "compute/gemm/gemm-inl.h"

FL_SIMD_BEGIN

inline constexpr int kPanelLanes = kBlockPanelVectors * kLanes;

HWY_INLINE F32 load_scales(const BlockGemm& gemm, ptrdiff_t index) {
  if (!gemm.short_scales) return hn::LoadU(kF32, reinterpret_cast<const float*>(gemm.scales) + index);
  const auto halves = hn::LoadU(Narrow<uint16_t>(), reinterpret_cast<const uint16_t*>(gemm.scales) + index);
  return hn::BitCast(kF32, hn::ShiftLeft<16>(hn::PromoteTo(kU32, halves)));
}

// The scales are a second stream from memory, which is read more slowly than the weights.
HWY_INLINE void fetch_scales(const BlockGemm& gemm, ptrdiff_t block) {
  constexpr int kBlocksAhead = 8;
  const ptrdiff_t bytes = kPanelLanes * (gemm.short_scales ? 2 : 4);
  for (int line = 0; line < bytes; line += kCacheLine) {
    __builtin_prefetch(gemm.scales + (block + kBlocksAhead) * bytes + line);
  }
}

FL_SIMD_END

#endif
