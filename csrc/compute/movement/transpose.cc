#include <algorithm>
#include <array>

#include "compute/movement/copy.h"

#define HWY_TARGET_INCLUDE "compute/movement/transpose.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN

// The destination's rows are dense, and so are the source's columns. Pitches are in elements.
template <typename T>
struct Plane {
  const T* from;
  T* to;
  int64_t rows;
  int64_t columns;
  int64_t from_pitch;
  int64_t to_pitch;
};

// Rows taken across all columns in one pass; they fill the source's cache lines without too many output streams.
constexpr int64_t kRowsPerPass = 64;

// One 16-byte block from each of some places `stride` apart.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const hn::TFromD<Tag>* from, int64_t stride) {
  if constexpr (tag.MaxBytes() == 16) {
    return hn::LoadU(tag, from);
  } else {
    constexpr hn::Half<Tag> kHalf;
    constexpr int64_t kBlocks = kHalf.MaxBytes() / 16;
    return hn::Combine(tag, load_blocks(kHalf, from + kBlocks * stride, stride), load_blocks(kHalf, from, stride));
  }
}

// Transposes the square that each 16-byte block of the vectors makes.
template <int kRound = 1, typename Tag, int kSide>
HWY_INLINE void transpose_blocks(Tag tag, hn::Vec<Tag> (&vectors)[kSide]) {
  if constexpr (kRound < kSide) {
    hn::Vec<Tag> mixed[kSide];
    HWY_UNROLL(8)
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(tag, vectors[i], vectors[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(tag, vectors[i], vectors[i + kSide / 2]);
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kSide; ++i) vectors[i] = mixed[i];
    transpose_blocks<2 * kRound>(tag, vectors);
  }
}

// In tiles of one vector of columns by 16 bytes of rows; the last column tile overlaps the one before.
// With `kNarrow`, there are fewer columns than lanes.
template <bool kNarrow, typename Tag>
HWY_NOINLINE void transpose_tiles(Tag tag, const Plane<hn::TFromD<Tag>> plane) {
  using T = hn::TFromD<Tag>;
  constexpr int kSide = 16 / sizeof(T);
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(tag));
  for (int64_t first = 0; first < plane.rows; first += kRowsPerPass) {
    const int64_t last = std::min(first + kRowsPerPass, plane.rows);
    for (int64_t next = 0; next < plane.columns; next += kWidth) {
      const int64_t column = kNarrow ? 0 : std::min(next, plane.columns - kWidth);
      for (int64_t row = first; row < last; row += kSide) {
        hn::Vec<Tag> vectors[kSide];
        const T* from = plane.from + column * plane.from_pitch + row;
        HWY_UNROLL(16)
        for (int i = 0; i < kSide; ++i) {
          vectors[i] = load_blocks(tag, from, kSide * plane.from_pitch);
          if (!kNarrow || i + 1 < plane.columns) from += plane.from_pitch;
        }
        transpose_blocks(tag, vectors);
        T* to = plane.to + row * plane.to_pitch + column;
        if constexpr (kNarrow) {
          for (int i = 0; i < kSide && row + i < last; ++i)
            hn::StoreN(vectors[i], tag, to + i * plane.to_pitch, plane.columns);
        } else {
          HWY_UNROLL(16)
          for (int i = 0; i < kSide; ++i) {
            if (HWY_UNLIKELY(row + i >= last)) break;
            hn::StoreU(vectors[i], tag, to + i * plane.to_pitch);
          }
        }
      }
    }
  }
}

template <typename Tag>
HWY_INLINE void transpose_with_widest(Tag tag, const Plane<hn::TFromD<Tag>>& plane) {
  if (plane.columns >= static_cast<int64_t>(hn::MaxLanes(tag))) return transpose_tiles<false>(tag, plane);
  if constexpr (tag.MaxBytes() > 16) {
    transpose_with_widest(hn::Half<Tag>(), plane);
  } else {
    transpose_tiles<true>(tag, plane);
  }
}

// Pixels of a few channels into planes.
template <int kChannels, typename Tag>
HWY_NOINLINE void split_channels(Tag tag, const Plane<hn::TFromD<Tag>> plane) {
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(tag));
  for (int64_t next = 0; next < plane.columns; next += kWidth) {
    const int64_t pixel = std::min(next, plane.columns - kWidth);
    const auto* from = plane.from + pixel * kChannels;
    hn::Vec<Tag> v[kChannels];
    if constexpr (kChannels == 2) hn::LoadInterleaved2(tag, from, v[0], v[1]);
    if constexpr (kChannels == 3) hn::LoadInterleaved3(tag, from, v[0], v[1], v[2]);
    if constexpr (kChannels == 4) hn::LoadInterleaved4(tag, from, v[0], v[1], v[2], v[3]);
    for (int i = 0; i < kChannels; ++i) hn::StoreU(v[i], tag, plane.to + i * plane.to_pitch + pixel);
  }
}

// A few planes into pixels.
template <int kChannels, typename Tag>
HWY_NOINLINE void join_channels(Tag tag, const Plane<hn::TFromD<Tag>> plane) {
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(tag));
  for (int64_t next = 0; next < plane.rows; next += kWidth) {
    const int64_t pixel = std::min(next, plane.rows - kWidth);
    auto* to = plane.to + pixel * kChannels;
    hn::Vec<Tag> v[kChannels];
    for (int i = 0; i < kChannels; ++i) v[i] = hn::LoadU(tag, plane.from + i * plane.from_pitch + pixel);
    if constexpr (kChannels == 2) hn::StoreInterleaved2(v[0], v[1], tag, to);
    if constexpr (kChannels == 3) hn::StoreInterleaved3(v[0], v[1], v[2], tag, to);
    if constexpr (kChannels == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], tag, to);
  }
}

// False unless one side is dense pixels of a few channels, and they are enough to fill a vector.
template <typename Tag>
HWY_INLINE bool transpose_channels(Tag tag, const Plane<hn::TFromD<Tag>>& plane) {
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(tag));
  if (plane.from_pitch == plane.rows && plane.rows >= 2 && plane.rows <= 4 && plane.columns >= kWidth) {
    constexpr std::array kSplits{split_channels<2, Tag>, split_channels<3, Tag>, split_channels<4, Tag>};
    kSplits[plane.rows - 2](tag, plane);
    return true;
  }
  if (plane.to_pitch == plane.columns && plane.columns >= 2 && plane.columns <= 4 && plane.rows >= kWidth) {
    constexpr std::array kJoins{join_channels<2, Tag>, join_channels<3, Tag>, join_channels<4, Tag>};
    kJoins[plane.columns - 2](tag, plane);
    return true;
  }
  return false;
}

template <typename T>
HWY_INLINE void transpose(const std::byte* from, std::byte* to, const CopyAxis& rows, const CopyAxis& columns) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  const Plane<T> plane{reinterpret_cast<const T*>(from),
                       reinterpret_cast<T*>(to),
                       rows.size,
                       columns.size,
                       columns.from / kSize,
                       rows.to / kSize};
  // With wider elements a tile has no more rows than these have channels, and does as well.
  if constexpr (kSize <= 4) {
    if (transpose_channels(hn::ScalableTag<T>(), plane) || transpose_channels(hn::Full128<T>(), plane)) return;
  }
  transpose_with_widest(hn::ScalableTag<T>(), plane);
}

void transpose_plane(const std::byte* from, std::byte* to, const CopyAxis& rows, const CopyAxis& columns, size_t run) {
  if (run == 1) return transpose<uint8_t>(from, to, rows, columns);
  if (run == 2) return transpose<uint16_t>(from, to, rows, columns);
  if (run == 4) return transpose<uint32_t>(from, to, rows, columns);
  transpose<uint64_t>(from, to, rows, columns);
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void transpose_plane(const std::byte* from, std::byte* to, const CopyAxis& rows, const CopyAxis& columns, size_t run) {
  // A run may be several narrower elements, and so out of line with a type of its own size.
  const auto bits = reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to) |
                    static_cast<uintptr_t>(columns.from | rows.to);
  if ((bits & (run - 1)) != 0) return copy_plane(from, to, rows, columns, run);
  FL_DISPATCH(transpose_plane)(from, to, rows, columns, run);
}

}  // namespace fastlite::compute
#endif
