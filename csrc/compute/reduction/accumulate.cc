#include "compute/reduction/accumulate.h"

#include <algorithm>
#include <type_traits>

#include "base/error.h"

#define HWY_TARGET_INCLUDE "compute/reduction/accumulate.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN

template <Combine kCombine, typename T>
HWY_INLINE T combine(T old, T update) {
  // Narrow integers would be promoted to int, whose overflow is undefined.
  using Wide = std::conditional_t<std::is_integral_v<T> && sizeof(T) < 4, uint32_t, T>;
  if constexpr (kCombine == Combine::kAdd) return static_cast<T>(static_cast<Wide>(old) + static_cast<Wide>(update));
  if constexpr (kCombine == Combine::kMultiply)
    return static_cast<T>(static_cast<Wide>(old) * static_cast<Wide>(update));
  if constexpr (kCombine == Combine::kMax) return std::max(old, update);
  if constexpr (kCombine == Combine::kMin) return std::min(old, update);
  if constexpr (kCombine == Combine::kAnd) return static_cast<T>(old != T{} && update != T{});
  if constexpr (kCombine == Combine::kOr) return static_cast<T>(old != T{} || update != T{});
  return update;
}

template <Combine kCombine, typename T>
void loop(const std::byte* from, std::byte* to, CopyAxis rows, CopyAxis columns, const int64_t* targets) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  const int64_t from_step = columns.from / kSize;
  const int64_t to_step = columns.to / kSize;
  const bool dense = from_step == 1 && to_step == 1 && columns.size >= 4;
  for (int64_t row = 0; row < rows.size; ++row) {
    const int64_t place = targets != nullptr ? targets[row] : row;
    if (place < 0) continue;
    const T* __restrict source = reinterpret_cast<const T*>(from + row * rows.from);
    T* __restrict target = reinterpret_cast<T*>(to + place * rows.to);
    if (dense) {
      for (int64_t i = 0; i < columns.size; ++i) target[i] = combine<kCombine>(target[i], source[i]);
    } else if (to_step == 0) {
      T total = *target;
      for (int64_t left = columns.size; left > 0; --left, source += from_step)
        total = combine<kCombine>(total, *source);
      *target = total;
    } else {
      for (int64_t left = columns.size; left > 0; --left, source += from_step, target += to_step) {
        *target = combine<kCombine>(*target, *source);
      }
    }
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {
namespace {

using HWY_NAMESPACE::loop;

// Only an order depends on the sign, so the other loops are shared through `Unsigned`.
template <typename T, typename Unsigned = T>
Accumulator::Loop loop_for(Combine combine) {
  switch (combine) {
    case Combine::kReplace:
      return loop<Combine::kReplace, Unsigned>;
    case Combine::kAdd:
      return loop<Combine::kAdd, Unsigned>;
    case Combine::kMultiply:
      return loop<Combine::kMultiply, Unsigned>;
    case Combine::kMax:
      return loop<Combine::kMax, T>;
    case Combine::kMin:
      return loop<Combine::kMin, T>;
    case Combine::kAnd:
      return loop<Combine::kAnd, Unsigned>;
    case Combine::kOr:
      return loop<Combine::kOr, Unsigned>;
  }
  return nullptr;
}

Accumulator::Loop loop_for(DType type, Combine combine) {
  switch (type) {
    case DType::kFloat32:
      return loop_for<float>(combine);
    case DType::kFloat64:
      return loop_for<double>(combine);
    case DType::kInt8:
      return loop_for<int8_t, uint8_t>(combine);
    case DType::kInt16:
      return loop_for<int16_t, uint16_t>(combine);
    case DType::kInt32:
      // The baseline of x86-64 has no instruction for these three.
      if (combine == Combine::kMultiply) return FL_DISPATCH(loop<Combine::kMultiply, uint32_t>);
      if (combine == Combine::kMax) return FL_DISPATCH(loop<Combine::kMax, int32_t>);
      if (combine == Combine::kMin) return FL_DISPATCH(loop<Combine::kMin, int32_t>);
      return loop_for<uint32_t>(combine);
    case DType::kInt64:
      return loop_for<int64_t, uint64_t>(combine);
    case DType::kUInt8:
      return loop_for<uint8_t>(combine);
    case DType::kUInt16:
      return loop_for<uint16_t>(combine);
    case DType::kUInt32:
      return loop_for<uint32_t>(combine);
    case DType::kUInt64:
      return loop_for<uint64_t>(combine);
    case DType::kBool:
      return loop_for<uint8_t>(combine == Combine::kAdd ? Combine::kOr : combine);
    default:
      fail("type ", type, " is not supported");
  }
}

}  // namespace

Accumulator::Accumulator(DType type, Combine combine)
    : loop_(loop_for(type, combine)), element_bytes_(static_cast<int64_t>(element_size(type))) {}

void Accumulator::run_from_axis(int axis, const std::byte* from, std::byte* to, const CopyAxes& axes) const {
  const int left = axes.size() - axis;
  if (left <= 2) {
    return loop_(from, to, left == 2 ? axes[axis] : CopyAxis{}, left > 0 ? axes[axes.size() - 1] : CopyAxis{}, nullptr);
  }
  for (int64_t i = 0; i < axes[axis].size; ++i)
    run_from_axis(axis + 1, from + i * axes[axis].from, to + i * axes[axis].to, axes);
}

}  // namespace fastlite::compute
#endif
