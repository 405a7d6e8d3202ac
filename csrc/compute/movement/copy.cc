#include "compute/movement/copy.h"

#include <cstring>

#define HWY_TARGET_INCLUDE "compute/movement/copy.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/lookup-inl.h"
#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN

// The library's routines win only on longer runs.
constexpr size_t kLongRun = 1024;
constexpr CopyAxis kOnce;

// Ways to move one run without a call. The last piece may overlap the one before.

template <size_t kBytes>
struct Exactly {
  static HWY_INLINE size_t size(size_t /*run*/) { return kBytes; }
  static HWY_INLINE void move(const std::byte* from, std::byte* to, size_t /*run*/) {
    if constexpr (kBytes >= 32) {
      constexpr hn::CappedTag<uint8_t, kBytes> kTag;
      for (size_t i = 0; i < kBytes; i += hn::MaxLanes(kTag)) {
        hn::StoreU(hn::LoadU(kTag, reinterpret_cast<const uint8_t*>(from + i)), kTag,
                   reinterpret_cast<uint8_t*>(to + i));
      }
    } else {
      std::memcpy(to, from, kBytes);
    }
  }
};

template <size_t kBytes>
struct UpToTwice {
  static HWY_INLINE size_t size(size_t run) { return run; }
  static HWY_INLINE void move(const std::byte* from, std::byte* to, size_t run) {
    Exactly<kBytes>::move(from, to, kBytes);
    Exactly<kBytes>::move(from + run - kBytes, to + run - kBytes, kBytes);
  }
};

struct ManyVectors {
  static HWY_INLINE size_t size(size_t run) { return run; }
  static HWY_INLINE void move(const std::byte* from, std::byte* to, size_t run) {
    for (size_t i = 0; i + 128 < run; i += 128) Exactly<128>::move(from + i, to + i, 128);
    Exactly<128>::move(from + run - 128, to + run - 128, 128);
  }
};

struct ByCall {
  static HWY_INLINE size_t size(size_t run) { return run; }
  static HWY_INLINE void move(const std::byte* from, std::byte* to, size_t run) { std::memcpy(to, from, run); }
};

// Calls Loop::run<Mover>(run, arguments...) with the way that suits the run's length.
template <typename Loop, typename... Arguments>
HWY_INLINE void with_mover(size_t run, Arguments... arguments) {
  if (run <= 8) {
    if (run == 4) return Loop::template run<Exactly<4>>(run, arguments...);
    if (run == 8) return Loop::template run<Exactly<8>>(run, arguments...);
    if (run == 1) return Loop::template run<Exactly<1>>(run, arguments...);
    if (run == 2) return Loop::template run<Exactly<2>>(run, arguments...);
    if (run == 3) return Loop::template run<Exactly<3>>(run, arguments...);
    if (run > 0) Loop::template run<UpToTwice<4>>(run, arguments...);
    return;
  }
  if (run <= 16) return Loop::template run<UpToTwice<8>>(run, arguments...);
  if (run <= 32) return Loop::template run<UpToTwice<16>>(run, arguments...);
  if (run <= 64) return Loop::template run<UpToTwice<32>>(run, arguments...);
  if (run <= 128) return Loop::template run<UpToTwice<64>>(run, arguments...);
  if (run <= kLongRun) return Loop::template run<ManyVectors>(run, arguments...);
  Loop::template run<ByCall>(run, arguments...);
}

struct PlaneLoop {
  template <typename Mover>
  static HWY_NOINLINE void run(size_t run, const std::byte* from, std::byte* to, const CopyAxis* outer,
                               const CopyAxis* inner) {
    const CopyAxis rows = *outer;
    const CopyAxis columns = *inner;
    for (int64_t row = 0; row < rows.size; ++row) {
      const std::byte* source = from + row * rows.from;
      std::byte* target = to + row * rows.to;
      for (int64_t left = columns.size; left > 0; --left, source += columns.from, target += columns.to) {
        Mover::move(source, target, run);
      }
    }
  }
};

struct GatherLoop {
  template <typename Mover>
  static HWY_NOINLINE void run(size_t run, const std::byte* from, std::byte* to, const CopyAxis* outer,
                               const int64_t* indices, int64_t count) {
    const CopyAxis rows = *outer;
    const auto size = static_cast<int64_t>(Mover::size(run));
    for (int64_t row = 0; row < rows.size; ++row, from += rows.from, to += rows.to) {
      for (int64_t i = 0; i < count; ++i) Mover::move(from + indices[i] * size, to + i * size, run);
    }
  }
};

// Into dense rows, from elements `kStep` apart. With that known, the compiler uses vectors.
template <typename T, int kStep>
HWY_NOINLINE void copy_stepping(const std::byte* HWY_RESTRICT from, std::byte* HWY_RESTRICT to, CopyAxis rows,
                                int64_t count) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  for (int64_t row = 0; row < rows.size; ++row, from += rows.from, to += rows.to) {
    for (int64_t i = 0; i < count; ++i) {
      T element;
      std::memcpy(&element, from + i * kStep * kSize, kSize);
      std::memcpy(to + i * kSize, &element, kSize);
    }
  }
}

template <typename T>
HWY_INLINE void copy_into_dense_rows(const std::byte* from, std::byte* to, const CopyAxis& rows,
                                     const CopyAxis& columns) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  if (columns.from == 0) return copy_stepping<T, 0>(from, to, rows, columns.size);
  if (columns.from == -kSize) return copy_stepping<T, -1>(from, to, rows, columns.size);
  if (columns.from == 2 * kSize) return copy_stepping<T, 2>(from, to, rows, columns.size);
  PlaneLoop::run<Exactly<sizeof(T)>>(sizeof(T), from, to, &rows, &columns);
}

void copy_plane(const std::byte* from, std::byte* to, const CopyAxis& rows, const CopyAxis& columns, size_t run) {
  if (columns.size >= kLongRow && columns.to == static_cast<int64_t>(run)) {
    if (columns.from == columns.to) return with_mover<PlaneLoop>(run * columns.size, from, to, &kOnce, &rows);
    if (run == 1) return copy_into_dense_rows<uint8_t>(from, to, rows, columns);
    if (run == 2) return copy_into_dense_rows<uint16_t>(from, to, rows, columns);
    if (run == 4) return copy_into_dense_rows<uint32_t>(from, to, rows, columns);
    if (run == 8) return copy_into_dense_rows<uint64_t>(from, to, rows, columns);
  }
  with_mover<PlaneLoop>(run, from, to, &rows, &columns);
}

void gather_runs(const std::byte* from, std::byte* to, const CopyAxis& rows, const int64_t* indices, int64_t count,
                 size_t run) {
  with_mover<GatherLoop>(run, from, to, &rows, indices, count);
}

void fill_runs(const Pattern& pattern, std::byte* to, int64_t count, int64_t stride, size_t run) {
  const CopyAxis runs{count, 0, stride};
  if (run <= sizeof pattern.bytes) return with_mover<PlaneLoop>(run, pattern.bytes.data(), to, &kOnce, &runs);
  const U8 value = hn::LoadU(kU8, reinterpret_cast<const uint8_t*>(pattern.bytes.data()));
  const auto first = static_cast<uint8_t>(pattern.bytes[0]);
  const bool by_call = run > kLongRun && hn::AllTrue(kU8, value == hn::Set(kU8, first));
  for (int64_t i = 0; i < count; ++i) {
    auto* target = reinterpret_cast<uint8_t*>(to + i * stride);
    if (by_call) {
      std::memset(target, first, run);
      continue;
    }
    for (size_t done = 0; done + kVectorBytes < run; done += kVectorBytes) hn::StoreU(value, kU8, target + done);
    hn::StoreU(value, kU8, target + run - kVectorBytes);
  }
}

void look_up_runs(const uint8_t* table, const uint8_t* from, uint8_t* to, CopyAxis runs, size_t run) {
#if HWY_ARCH_ARM_A64
  // The table stays in 16 registers.
  const uint8x16x4_t a = vld1q_u8_x4(table), b = vld1q_u8_x4(table + 64);
  const uint8x16x4_t c = vld1q_u8_x4(table + 128), d = vld1q_u8_x4(table + 192);
#else
  const bool permutes = cpu().byte_permutes;
#endif
  for (int64_t i = 0; i < runs.size; ++i, from += runs.from, to += runs.to) {
    for (size_t done = 0; done < run; done += kVectorBytes) {
      const U8 bytes = hn::LoadU(kU8, from + done);
#if HWY_ARCH_ARM_A64
      store_first(look_up_in_quarters(a, b, c, d, bytes), kU8, to + done, run - done);
#else
      store_first(look_up(table, bytes, permutes), kU8, to + done, run - done);
#endif
    }
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

Pattern::Pattern(const void* element, size_t size) {
  std::array<std::byte, 16> block{};
  for (size_t i = 0; i < block.size(); ++i) block[i] = static_cast<const std::byte*>(element)[i & (size - 1)];
  for (size_t i = 0; i < bytes.size(); i += block.size()) std::memcpy(bytes.data() + i, block.data(), block.size());
}

void copy_plane(const std::byte* from, std::byte* to, const CopyAxis& rows, const CopyAxis& columns, size_t run) {
  FL_DISPATCH(copy_plane)(from, to, rows, columns, run);
}

void gather_runs(const std::byte* from, std::byte* to, const CopyAxis& rows, const int64_t* indices, int64_t count,
                 size_t run) {
  FL_DISPATCH(gather_runs)(from, to, rows, indices, count, run);
}

void fill_runs(const Pattern& pattern, std::byte* to, int64_t count, int64_t stride, size_t run) {
  FL_DISPATCH(fill_runs)(pattern, to, count, stride, run);
}

void look_up_runs(const uint8_t* table, const uint8_t* from, uint8_t* to, const CopyAxis& runs, size_t run) {
  FL_DISPATCH(look_up_runs)(table, from, to, runs, run);
}

}  // namespace fastlite::compute
#endif
