#include "compute/reduction/byte_normalization.h"

#include "base/fixed_functions.h"

#define HWY_TARGET_INCLUDE "compute/reduction/byte_normalization.cc"
#include "compute/simd/foreach_target.h"

#include "compute/elementwise/map-inl.h"
#include "compute/simd/fixed_point-inl.h"

FL_SIMD_BEGIN

template <typename T>
void l2_normalize_bytes(const T* input, T* output, size_t rows, size_t depth, int32_t zero_point) {
  constexpr bool kSigned = std::is_signed_v<T>;
  for (size_t row = 0; row < rows; ++row, input += depth, output += depth) {
    int64_t squares = 0;
    for (size_t i = 0; i < depth; ++i) squares += (input[i] - zero_point) * (input[i] - zero_point);
    Multiplier factor = inverse_sqrt(saturate<int32_t>(squares));
    // The reference applies the 128 before rounding for uint8, and as a part of the factor for int8.
    if (kSigned) factor.shift += 7;
    const VectorMultiplier to_steps(factor);
    for (size_t i = 0; i < depth; i += kLanes) {
      const I32 x = load_as<T>(kI32, input, i) - hn::Set(kI32, zero_point);
      store_as<T>(kSigned ? to_steps(x) : to_steps(hn::ShiftLeft<7>(x)) + hn::Set(kI32, 128), output, i, depth);
    }
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

template <typename T>
void l2_normalize_bytes(const T* input, T* output, size_t rows, size_t depth, int32_t zero_point) {
  FL_DISPATCH(l2_normalize_bytes<T>)(input, output, rows, depth, zero_point);
}
template void l2_normalize_bytes(const int8_t*, int8_t*, size_t, size_t, int32_t);
template void l2_normalize_bytes(const uint8_t*, uint8_t*, size_t, size_t, int32_t);

}  // namespace fastlite::compute
#endif
