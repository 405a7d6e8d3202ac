#include <complex>
#include <type_traits>

#include "compute/conversion/convert.h"

#define HWY_TARGET_INCLUDE "compute/conversion/cast.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/simd-inl.h"

// Plain loops, which the compiler turns into vector code for each target.
FL_SIMD_BEGIN
namespace {

template <typename From, typename To>
void cast_each(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  const auto* from = static_cast<const From*>(inputs[0]);
  auto* to = static_cast<To*>(output);
  for (size_t i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<From, std::complex<float>>) {
      to[i] = from[i].real();
    } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
      to[i] = saturating_cast<To>(from[i]);
    } else {
      to[i] = static_cast<To>(from[i]);
    }
  }
}

// Null for the pairs that have vector code of their own. Signs that make no difference are dropped, to share loops.
template <typename From, typename To>
Map::Function loop_for() {
  if constexpr (std::is_integral_v<From> && std::is_same_v<To, bool>) {
    return cast_each<std::make_unsigned_t<From>, bool>;
  } else if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
    using Source = std::conditional_t<(sizeof(From) < sizeof(To)), From, std::make_unsigned_t<From>>;
    if constexpr (sizeof(From) != sizeof(To)) return cast_each<Source, std::make_unsigned_t<To>>;
  } else if constexpr (!std::is_same_v<From, To> && (sizeof(From) == 8 || sizeof(To) == 8 ||
                                                     std::is_same_v<From, uint32_t> || std::is_same_v<To, uint32_t>)) {
    return cast_each<From, To>;
  }
  return nullptr;
}

template <typename From>
Map::Function loop_from(DType to) {
  using enum DType;
  if (to == kBool) return loop_for<From, bool>();
  if (to == kInt8) return loop_for<From, int8_t>();
  if (to == kUInt8) return loop_for<From, uint8_t>();
  if (to == kInt16) return loop_for<From, int16_t>();
  if (to == kUInt16) return loop_for<From, uint16_t>();
  if (to == kInt32) return loop_for<From, int32_t>();
  if (to == kUInt32) return loop_for<From, uint32_t>();
  if (to == kInt64) return loop_for<From, int64_t>();
  if (to == kFloat32) return loop_for<From, float>();
  return to == kFloat64 ? loop_for<From, double>() : nullptr;
}

}  // namespace

Map::Function plain_cast(DType from, DType to) {
  using enum DType;
  if (from == kComplex64) return to == kFloat32 ? cast_each<std::complex<float>, float> : nullptr;
  if (to == kComplex64) return from == kFloat32 ? cast_each<float, std::complex<float>> : nullptr;
  if (from == kInt8) return loop_from<int8_t>(to);
  if (from == kUInt8 || from == kBool) return loop_from<uint8_t>(to);
  if (from == kInt16) return loop_from<int16_t>(to);
  if (from == kUInt16) return loop_from<uint16_t>(to);
  if (from == kInt32) return loop_from<int32_t>(to);
  if (from == kUInt32) return loop_from<uint32_t>(to);
  if (from == kInt64) return loop_from<int64_t>(to);
  if (from == kFloat32) return loop_from<float>(to);
  return from == kFloat64 ? loop_from<double>(to) : nullptr;
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

Map plain_cast(DType from, DType to) { return FL_DISPATCH(plain_cast)(from, to); }

}  // namespace fastlite::compute
#endif
