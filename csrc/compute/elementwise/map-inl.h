// Included once for each target.
#if defined(FASTLITE_MAP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_MAP_INL_H
#undef FASTLITE_MAP_INL_H
#else
#define FASTLITE_MAP_INL_H
#endif

#include <type_traits>

#include "compute/elementwise/map.h"
#include "compute/simd/simd-inl.h"

// Loads and stores for loops that work in lanes of one width on arrays of another.
FL_SIMD_BEGIN

// One vector of elements, widened to the tag's lanes where they are narrower.
template <typename T, typename Tag>
HWY_INLINE hn::Vec<Tag> load_as(Tag tag, const void* array, size_t index) {
  const auto stored = hn::LoadU(hn::Rebind<T, Tag>(), static_cast<const T*>(array) + index);
  if constexpr (std::is_same_v<T, hn::TFromD<Tag>>) {
    return stored;
  } else {
    return hn::PromoteTo(tag, stored);
  }
}

// Stores the lanes from `index` on that lie below `count`, saturated or rounded to T where that is narrower.
template <typename T, typename Vector>
HWY_INLINE void store_as(Vector vector, void* array, size_t index, size_t count) {
  const hn::Rebind<T, hn::DFromV<Vector>> tag;
  if constexpr (std::is_same_v<T, hn::TFromV<Vector>>) {
    store_first(vector, tag, static_cast<T*>(array) + index, count - index);
  } else {
    // As bits, since not every target can store part of a vector of 16-bit floats.
    using Bits = hwy::MakeUnsigned<T>;
    const hn::RebindToUnsigned<decltype(tag)> bits;
    store_first(hn::BitCast(bits, hn::DemoteTo(tag, vector)), bits, static_cast<Bits*>(array) + index, count - index);
  }
}

// Stores a mask as bytes of 0 and 1.
template <typename Tag>
HWY_INLINE void store_bools(Tag /*tag*/, hn::Mask<Tag> mask, void* array, size_t index, size_t count) {
  const hn::RebindToUnsigned<Tag> bits;
  const auto ones = hn::IfThenElseZero(hn::RebindMask(bits, mask), hn::Set(bits, 1));
  store_as<uint8_t>(hn::TruncateTo(hn::Rebind<uint8_t, Tag>(), ones), array, index, count);
}

// A copy of a map's options, which stores through other pointers cannot change.
template <typename Options>
HWY_INLINE Options read_options(const void* options) {
  return *static_cast<const Options*>(options);
}

FL_SIMD_END

#endif
