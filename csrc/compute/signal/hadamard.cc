#include "compute/signal/hadamard.h"

#include <algorithm>

#define HWY_TARGET_INCLUDE "compute/signal/hadamard.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN

// The butterflies whose two values share a vector.
HWY_INLINE F32 transform_lanes(F32 values, int size) {
  const I32 lanes = hn::Iota(kI32, 0);
  for (int span = 1; span < kLanes; span *= 2) {
    if (span >= size) break;
    const F32 partners = hn::TableLookupLanes(values, hn::IndicesFromVec(kF32, lanes ^ hn::Set(kI32, span)));
    const auto second = hn::RebindMask(kF32, hn::TestBit(lanes, hn::Set(kI32, span)));
    values = partners + hn::IfThenElse(second, hn::Neg(values), values);
  }
  return values;
}

void hadamard_transform(const float* input, int64_t count, int size, float factor, float* output) {
  const int64_t run = std::max(size, kLanes);
  for (int64_t first = 0; first < count; first += run) {
    for (int64_t i = first; i < first + run; i += kLanes) {
      store_first(transform_lanes(hn::LoadU(kF32, input + i) * hn::Set(kF32, factor), size), kF32, output + i,
                  count - i);
    }
    for (int64_t span = kLanes; span < size; span *= 2) {
      for (int64_t i = 0; i < size / 2; i += kLanes) {
        float* pair = output + first + i + (i & -span);
        const F32 a = hn::LoadU(kF32, pair);
        const F32 b = hn::LoadU(kF32, pair + span);
        hn::StoreU(a + b, kF32, pair);
        hn::StoreU(a - b, kF32, pair + span);
      }
    }
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void hadamard_transform(const float* input, int64_t count, int size, float factor, float* output) {
  FL_DISPATCH(hadamard_transform)(input, count, size, factor, output);
}

}  // namespace fastlite::compute
#endif
