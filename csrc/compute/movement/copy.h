#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// Moves runs of bytes, whatever they hold. Sources and destinations never overlap.
namespace fastlite::compute {

// Moving less than this is not worth a thread.
inline constexpr int64_t kBytesPerCopyTask = 64 << 10;
// Rows of fewer runs do not repay a vector loop's set-up.
inline constexpr int64_t kLongRow = 16;

// One loop of a copy: how often it turns, and how far each turn moves in the source and in the destination.
struct CopyAxis {
  int64_t size = 1;
  int64_t from = 0;
  int64_t to = 0;
};

// Copies a run of `run` bytes for each row and column. Strides are in bytes; the source's may be zero or negative.
void copy_plane(const std::byte* from, std::byte* to, const CopyAxis& rows, const CopyAxis& columns, size_t run);

inline void copy_runs(const std::byte* from, std::byte* to, const CopyAxis& runs, size_t run) {
  copy_plane(from, to, {}, runs, run);
}

// As `copy_plane`, for runs of 1, 2, 4 or 8 bytes where `rows.from` and `columns.to` are one run.
void transpose_plane(const std::byte* from, std::byte* to, const CopyAxis& rows, const CopyAxis& columns, size_t run);

// As `copy_runs`, with each byte replaced by its entry in a table of 256.
void look_up_runs(const uint8_t* table, const uint8_t* from, uint8_t* to, const CopyAxis& runs, size_t run);

// For each row, puts the runs that `indices` picks (counting in runs) one after the other.
void gather_runs(const std::byte* from, std::byte* to, const CopyAxis& rows, const int64_t* indices, int64_t count,
                 size_t run);

// An element of 1, 2, 4, 8 or 16 bytes, repeated.
struct Pattern {
  Pattern() = default;
  Pattern(const void* element, size_t size);
  std::array<std::byte, 64> bytes{};
};

// Fills `count` runs of whole elements that start `stride` bytes apart.
void fill_runs(const Pattern& pattern, std::byte* to, int64_t count, int64_t stride, size_t run);

inline void fill(const Pattern& pattern, std::byte* to, size_t bytes) { fill_runs(pattern, to, 1, 0, bytes); }

}  // namespace fastlite::compute
