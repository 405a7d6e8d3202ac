#include "compute/elementwise/elementwise.h"

#define HWY_TARGET_INCLUDE "compute/elementwise/masks.cc"
#include "compute/simd/foreach_target.h"

#include "compute/elementwise/map-inl.h"

// Comparisons, which make masks, and selection, which uses them.
FL_SIMD_BEGIN
namespace {

template <typename T, BinaryKind kKind>
void compare(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  const hn::ScalableTag<T> tag;
  const void* left = inputs[0];
  const void* right = inputs[1];
  for (size_t i = 0; i < count; i += hn::Lanes(tag)) {
    const auto a = load_as<T>(tag, left, i);
    const auto b = load_as<T>(tag, right, i);
    if constexpr (kKind == BinaryKind::kEqual) store_bools(tag, a == b, output, i, count);
    if constexpr (kKind == BinaryKind::kNotEqual) store_bools(tag, hn::Not(a == b), output, i, count);
    if constexpr (kKind == BinaryKind::kLess) store_bools(tag, a < b, output, i, count);
    if constexpr (kKind == BinaryKind::kLessEqual) store_bools(tag, a <= b, output, i, count);
  }
}

template <typename T>
Map::Function comparison_of(BinaryKind kind) {
  using enum BinaryKind;
  if (kind == kEqual) return compare<T, kEqual>;
  if (kind == kNotEqual) return compare<T, kNotEqual>;
  return kind == kLess || kind == kGreater ? compare<T, kLess> : compare<T, kLessEqual>;
}

template <typename Bits>
void select_bits(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  const hn::ScalableTag<Bits> tag;
  const void* condition = inputs[0];
  const void* yes = inputs[1];
  const void* no = inputs[2];
  for (size_t i = 0; i < count; i += hn::Lanes(tag)) {
    const auto is_false = load_as<uint8_t>(tag, condition, i) == hn::Zero(tag);
    store_as<Bits>(hn::IfThenElse(is_false, load_as<Bits>(tag, no, i), load_as<Bits>(tag, yes, i)), output, i, count);
  }
}

}  // namespace

Map::Function comparison(BinaryKind kind, DType type) {
  if (type == DType::kFloat32) return comparison_of<float>(kind);
  if (type == DType::kInt16) return comparison_of<int16_t>(kind);
  if (type == DType::kInt32) return comparison_of<int32_t>(kind);
  return type == DType::kInt64 ? comparison_of<int64_t>(kind) : nullptr;
}

Map::Function select(size_t element_size) {
  if (element_size == 1) return select_bits<uint8_t>;
  if (element_size == 2) return select_bits<uint16_t>;
  if (element_size == 4) return select_bits<uint32_t>;
  return element_size == 8 ? select_bits<uint64_t> : nullptr;
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

Map comparison(BinaryKind kind, DType type) {
  const Map map = FL_DISPATCH(comparison)(kind, type);
  return map && (kind == BinaryKind::kGreater || kind == BinaryKind::kGreaterEqual) ? swapped(map) : map;
}

Map select(size_t element_size) { return FL_DISPATCH(select)(element_size); }

}  // namespace fastlite::compute
#endif
