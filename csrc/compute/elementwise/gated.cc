#include "compute/elementwise/gated.h"

#define HWY_TARGET_INCLUDE "compute/elementwise/gated.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/math-inl.h"

FL_SIMD_BEGIN

void apply_gate(Gate gate, FloatRows gates, FloatRows values, int rows, int columns) {
  const auto apply = [&](const auto& activate) HWY_ATTR {
    for (int row = 0; row < rows; ++row, gates.first += gates.pitch, values.first += values.pitch) {
      // Another thread may be writing the next columns, so not even a load reaches past the last.
      int i = 0;
      for (; i + kLanes <= columns; i += kLanes) {
        hn::StoreU(activate(hn::LoadU(kF32, gates.first + i)) * hn::LoadU(kF32, values.first + i), kF32,
                   gates.first + i);
      }
      if (i == columns) continue;
      const F32 last = activate(hn::LoadN(kF32, gates.first + i, columns - i)) * hn::LoadU(kF32, values.first + i);
      hn::StoreN(last, kF32, gates.first + i, columns - i);
    }
  };
  if (gate == Gate::kLinear) apply([](F32 x) HWY_ATTR { return x; });
  if (gate == Gate::kSilu) apply([](F32 x) HWY_ATTR { return math::silu(x); });
  if (gate == Gate::kGelu) apply([](F32 x) HWY_ATTR { return math::gelu(x); });
  if (gate == Gate::kGeluTanh) apply([](F32 x) HWY_ATTR { return math::gelu_tanh(x); });
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void apply_gate(Gate gate, FloatRows gates, FloatRows values, int rows, int columns) {
  FL_DISPATCH(apply_gate)(gate, gates, values, rows, columns);
}

}  // namespace fastlite::compute
#endif
