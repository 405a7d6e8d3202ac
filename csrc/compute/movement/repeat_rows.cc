#include <cstring>

#include "compute/elementwise/elementwise.h"

#define HWY_TARGET_INCLUDE "compute/movement/repeat_rows.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN
namespace {

// `Repeated` is void for whole rows. Each row's last store runs over into the next, which then overwrites it.
template <typename Repeated, size_t kBytes>
void spread(const uint8_t* from, ptrdiff_t stride, uint8_t* to, size_t rows, size_t row_bytes) {
  const hn::FixedTag<uint8_t, kBytes> bytes;
  for (size_t row = 0; row < rows; ++row, from += stride, to += row_bytes) {
    if constexpr (hwy::IsSame<Repeated, void>()) {
      for (size_t i = 0; i < row_bytes; i += kBytes) hn::StoreU(hn::LoadU(bytes, from + i), bytes, to + i);
    } else {
      Repeated element;
      std::memcpy(&element, from, sizeof(element));
      const auto repeated = hn::BitCast(bytes, hn::Set(hn::Repartition<Repeated, decltype(bytes)>(), element));
      for (size_t i = 0; i < row_bytes; i += kBytes) hn::StoreU(repeated, bytes, to + i);
    }
  }
}

template <size_t kBytes>
HWY_INLINE auto spreader(size_t repeated_size) {
  if (repeated_size == 0) return spread<void, kBytes>;
  if (repeated_size == 1) return spread<uint8_t, kBytes>;
  if (repeated_size == 2) return spread<uint16_t, kBytes>;
  return repeated_size == 4 ? spread<uint32_t, kBytes> : spread<uint64_t, kBytes>;
}

}  // namespace

void spread_rows(const std::byte* from, ptrdiff_t stride, size_t repeated_size, std::byte* to, size_t rows,
                 size_t row_bytes) {
  const auto function = row_bytes <= 16 ? spreader<16>(repeated_size) : spreader<kVectorBytes>(repeated_size);
  function(reinterpret_cast<const uint8_t*>(from), stride, reinterpret_cast<uint8_t*>(to), rows, row_bytes);
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void spread_rows(const std::byte* from, ptrdiff_t stride, size_t repeated_size, std::byte* to, size_t rows,
                 size_t row_bytes) {
  static const auto function = FL_DISPATCH(spread_rows);
  function(from, stride, repeated_size, to, rows, row_bytes);
}

}  // namespace fastlite::compute
#endif
