#include "compute/elementwise/rotary.h"

#define HWY_TARGET_INCLUDE "compute/elementwise/rotary.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN

void rotate(RotaryRows rows) {
  for (; rows.count > 0; --rows.count) {
    for (int i = 0; i < rows.half; i += kLanes) {
      const auto at = [&](const float* values, int start) HWY_ATTR { return hn::LoadU(kF32, values + start + i); };
      const F32 first = at(rows.input, 0);
      const F32 second = at(rows.input, rows.half);
      const F32 low = hn::NegMulAdd(second, at(rows.sines, 0), first * at(rows.cosines, 0));
      const F32 high =
          hn::MulAdd(first, at(rows.sines, rows.second_angles), second * at(rows.cosines, rows.second_angles));
      store_first(low, kF32, rows.output + i, rows.half - i);
      store_first(high, kF32, rows.output + rows.half + i, rows.half - i);
    }
    rows.input += rows.pitches.input;
    rows.cosines += rows.pitches.cosines;
    rows.sines += rows.pitches.sines;
    rows.output += rows.pitches.output;
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void rotate(RotaryRows rows) { FL_DISPATCH(rotate)(rows); }

}  // namespace fastlite::compute
#endif
