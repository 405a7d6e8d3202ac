#include "compute/simd/peak.h"

#define HWY_TARGET_INCLUDE "compute/simd/peak.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/dot-inl.h"

FL_SIMD_BEGIN

// Enough independent sums to hide the instruction's latency.
constexpr int kChains = kRegisters * 3 / 4;

template <typename Tag, typename Accumulate>
HWY_INLINE int64_t spin(Tag tag, int rounds, Accumulate accumulate) {
  hn::Vec<Tag> sums[kChains];
  for (int chain = 0; chain < kChains; ++chain) sums[chain] = hn::Set(tag, rounds + chain);
  const auto weights = hn::Set(tag, rounds & 1);
  for (int round = 0; round < rounds; ++round) {
    HWY_UNROLL(24)
    for (auto& sum : sums) sum = accumulate(sum, weights);
  }
  for (const auto& sum : sums) hwy::PreventElision(hn::GetLane(hn::SumOfLanes(tag, sum)));
  return int64_t{rounds} * kChains * kLanes;
}

// The sums stand in for inputs too, so that no product can be hoisted out of the loop.
int64_t spin_multiply_adds(bool bytes, int rounds) {
  if (!bytes)
    return spin(kF32, rounds, [](F32 sum, F32 weights) HWY_ATTR { return hn::MulAdd(sum, weights, weights); });
  if (cpu().byte_dot) {
    return 4 * spin(kI32, rounds, [](I32 sum, I32 weights) HWY_ATTR { return NativeDot::quads(sum, sum, weights); });
  }
  return 4 * spin(kI32, rounds, [](I32 sum, I32 weights) HWY_ATTR { return PortableDot::quads(sum, sum, weights); });
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

int64_t spin_multiply_adds(bool bytes, int rounds) { return FL_DISPATCH(spin_multiply_adds)(bytes, rounds); }

}  // namespace fastlite::compute
#endif
