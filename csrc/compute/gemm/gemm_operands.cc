#include "compute/gemm/gemm_operands.h"

#include <algorithm>
#include <cstring>

#define HWY_TARGET_INCLUDE "compute/gemm/gemm_operands.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/gemm-inl.h"
#include "compute/simd/dot-inl.h"

FL_SIMD_BEGIN
namespace {

HWY_INLINE uint32_t* words_at(const PanelColumn& column, int slice) {
  return reinterpret_cast<uint32_t*>(column.first + slice * column.slice_bytes);
}

// Four words from every fourth row.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const std::byte* const* rows, size_t offset) {
  if constexpr (hn::MaxLanes(tag) == 4) {
    return hn::BitCast(tag, hn::LoadU(hn::Full128<uint8_t>(), reinterpret_cast<const uint8_t*>(rows[0] + offset)));
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, rows + hn::MaxLanes(half), offset), load_blocks(half, rows, offset));
  }
}

void transpose_words(const std::byte* const* rows, const PanelColumn to) {
  const hn::ScalableTag<uint64_t> pairs;
  for (int slice = 0; slice < to.kc; slice += 4) {
    U32 blocks[4];
    FL_UNROLL for (int i = 0; i < 4; ++i) blocks[i] = load_blocks(kU32, rows + i, size_t{4} * slice);
    const auto early01 = hn::BitCast(pairs, hn::InterleaveLower(kU32, blocks[0], blocks[1]));
    const auto early23 = hn::BitCast(pairs, hn::InterleaveLower(kU32, blocks[2], blocks[3]));
    const auto late01 = hn::BitCast(pairs, hn::InterleaveUpper(kU32, blocks[0], blocks[1]));
    const auto late23 = hn::BitCast(pairs, hn::InterleaveUpper(kU32, blocks[2], blocks[3]));
    const hn::Vec<decltype(pairs)> columns[]{
        hn::InterleaveLower(pairs, early01, early23), hn::InterleaveUpper(pairs, early01, early23),
        hn::InterleaveLower(pairs, late01, late23), hn::InterleaveUpper(pairs, late01, late23)};
    FL_UNROLL for (int i = 0; i < 4; ++i) {
      if (slice + i < to.kc) hn::Store(hn::BitCast(kU32, columns[i]), kU32, words_at(to, slice + i));
    }
  }
}

template <int kKr>
void interleave_words(const std::byte* const* rows, const PanelColumn to) {
  constexpr size_t kBytes = size_t{4} * kKr;
  for (int slice = 0; slice < to.kc; ++slice) {
    for (int row = 0; row < kLanes / kKr; ++row) {
      std::memcpy(words_at(to, slice) + row * kKr, rows[row] + slice * kBytes, kBytes);
    }
  }
}

// For short runs: each 16 bytes of a vector take a pixel of their own.
template <typename Dot>
void sum_short_windows(const PixelRuns& windows, int32_t factor, int32_t* terms) {
  const auto [input, pixel_offsets, run_offsets, run_bytes] = windows;
  const hn::ScalableTag<int64_t> pairs;
  const U8 position = hn::Iota(kU8, 0) & hn::Set(kU8, 15);
  for (size_t next = 0; next < pixel_offsets.size(); next += kLanes) {
    // The last pixels overlap those before.
    const size_t first = std::min(next, pixel_offsets.size() - kLanes);
    const std::byte* origins[kLanes];
    FL_UNROLL for (int p = 0; p < kLanes; ++p) origins[p] = input + pixel_offsets[first + p];
    I32 sums[4]{hn::Zero(kI32), hn::Zero(kI32), hn::Zero(kI32), hn::Zero(kI32)};
    for (int done = 0; done < run_bytes; done += 16) {
      const I32 ones =
          hn::BitCast(kI32, hn::IfThenElseZero(position < hn::Set(kU8, run_bytes - done), hn::Set(kU8, 1)));
      for (const ptrdiff_t run : run_offsets) {
        FL_UNROLL for (int p = 0; p < 4; ++p) {
          sums[p] = Dot::quads(sums[p], hn::BitCast(kI32, load_blocks(kU32, origins + p, run + done)), ones);
        }
      }
    }
    const auto fold = [](auto tag, auto a, auto b) HWY_ATTR {
      return hn::BitCast(kI32, hn::InterleaveLower(tag, a, b)) + hn::BitCast(kI32, hn::InterleaveUpper(tag, a, b));
    };
    const I32 totals =
        fold(pairs, hn::BitCast(pairs, fold(kI32, sums[0], sums[1])), hn::BitCast(pairs, fold(kI32, sums[2], sums[3])));
    hn::StoreU(totals * hn::Set(kI32, factor), kI32, terms + first);
  }
}

template <typename Dot>
void sum_windows_with(const PixelRuns& windows, int32_t factor, int32_t* terms) {
  const auto [input, pixel_offsets, run_offsets, run_bytes] = windows;
  if (run_bytes <= 48 && pixel_offsets.size() >= kLanes) {
    return sum_short_windows<Dot>(windows, factor, terms);
  }
  constexpr int kPixels = 8;
  constexpr int kFolded = (kPixels + kLanes - 1) / kLanes;
  const int pixels = static_cast<int>(pixel_offsets.size());
  for (int first = 0; first < pixels; first += kPixels) {
    const std::byte* origins[kPixels];
    I32 sums[kPixels];
    FL_UNROLL for (int p = 0; p < kPixels; ++p) {
      origins[p] = input + pixel_offsets[std::min(first + p, pixels - 1)];
      sums[p] = hn::Zero(kI32);
    }
    for (int done = 0; done < run_bytes; done += kVectorBytes) {
      const auto wanted = hn::FirstN(kU8, std::min(run_bytes - done, kVectorBytes));
      const I32 ones = hn::BitCast(kI32, hn::IfThenElseZero(wanted, hn::Set(kU8, 1)));
      for (const ptrdiff_t run : run_offsets) {
        FL_UNROLL for (int p = 0; p < kPixels; ++p) {
          sums[p] = Dot::quads(sums[p], broadcast_words<int32_t, kLanes>(origins[p] + run + done), ones);
        }
      }
    }
    I32 totals[kFolded];
    fold_lanes<kLanes>(sums, totals);
    const int count = std::min(pixels - first, kPixels);
    for (int v = 0; v < kFolded && v * kLanes < count; ++v) {
      store_first(totals[v] * hn::Set(kI32, factor), kI32, terms + first + v * kLanes, count - v * kLanes);
    }
  }
}

}  // namespace

void pack_rows(const std::byte* const* rows, int kr, const PanelColumn& to) {
  if (kr == 1) return transpose_words(rows, to);
  if (kr == 2) return interleave_words<2>(rows, to);
  if (kr == 4) return interleave_words<4>(rows, to);
  interleave_words<kLanes>(rows, to);
}

void pack_columns(const std::byte* matrix, ptrdiff_t row_bytes, int depth, int element_size, const PanelColumn& to) {
  const auto row = [&](int index) HWY_ATTR { return reinterpret_cast<const uint8_t*>(matrix + index * row_bytes); };
  for (int slice = 0; slice < to.kc; ++slice) {
    U32 words = hn::Zero(kU32);
    if (element_size == 4) {
      words = hn::BitCast(kU32, hn::LoadU(kU8, row(slice)));
    } else {
      for (int index = std::min(4 * slice + 3, depth - 1); index >= 4 * slice; --index) {
        words = hn::ShiftLeft<8>(words) | hn::PromoteTo(kU32, hn::LoadU(Narrow<uint8_t>(), row(index)));
      }
    }
    hn::Store(words, kU32, words_at(to, slice));
  }
}

void sum_lanes(const PanelColumn& column, int32_t* sums) {
  I32 total = hn::Zero(kI32);
  for (int slice = 0; slice < column.kc; ++slice) {
    const I32 weights = hn::BitCast(kI32, hn::Load(kU32, words_at(column, slice)));
    total = PortableDot::quads(total, hn::Set(kI32, 0x01010101), weights);
  }
  hn::StoreU(total, kI32, sums);
}

bool has_lowest_pair(const int8_t* weights, size_t count) {
  const hn::Full64<int8_t> tag;
  auto least = hn::Zero(tag);
  for (size_t i = 0; i < count; i += 16) {
    least = hn::Min(least, hn::Max(hn::LoadU(tag, weights + i), hn::LoadU(tag, weights + i + 8)));
  }
  return !hn::AllFalse(tag, least == hn::Set(tag, INT8_MIN));
}

bool are_finite(const float* weights, size_t count) {
  // The difference of a value from itself has no bit set but its sign, unless it is NaN.
  F32 any = hn::Zero(kF32);
  for (size_t i = 0; i < count; i += kLanes) {
    const F32 values = hn::Load(kF32, weights + i);
    any = hn::Or(any, values - values);
  }
  return hn::AllTrue(kF32, any == hn::Zero(kF32));
}

bool center_weights(int8_t* weights, size_t count, int8_t zero_point, int8_t* remainders) {
  const I8 center = hn::Set(kI8, zero_point);
  I8 any = hn::Zero(kI8);
  for (size_t i = 0; i < count; i += kVectorBytes) {
    const I8 stored = hn::LoadU(kI8, weights + i);
    const I8 held = hn::Max(hn::SaturatedSub(stored, center), hn::Set(kI8, -INT8_MAX));
    const I8 remainder = stored - center - held;
    hn::StoreU(held, kI8, weights + i);
    hn::StoreU(remainder, kI8, remainders + i);
    any = any | remainder;
  }
  return !hn::AllTrue(kI8, any == hn::Zero(kI8));
}

void flip_signs(const std::byte* from, size_t count, std::byte* to) {
  for (size_t i = 0; i < count; i += kVectorBytes) {
    const U8 flipped = hn::LoadU(kU8, reinterpret_cast<const uint8_t*>(from + i)) ^ hn::Set(kU8, 0x80);
    store_first(flipped, kU8, reinterpret_cast<uint8_t*>(to + i), count - i);
  }
}

void round_to_bfloat16([[maybe_unused]] const float* from, [[maybe_unused]] size_t count,
                       [[maybe_unused]] std::byte* to) {
#if HWY_TARGET == HWY_AVX3
  const Narrow<uint16_t> narrow;
  for (size_t i = 0; i < count; i += kLanes) {
    hn::Vec<Narrow<uint16_t>> rounded;
    asm("vcvtneps2bf16 %1, %0" : "=v"(rounded.raw) : "v"(hn::LoadU(kF32, from + i).raw));
    store_first(rounded, narrow, reinterpret_cast<uint16_t*>(to) + i, count - i);
  }
#endif
}

void split_bytes(const std::byte* values, size_t count, std::byte* low, std::byte* high) {
  for (size_t i = 0; i < count; ++i) {
    low[i] = values[2 * i] ^ std::byte{128 - kDotByteLift};
    high[i] = values[2 * i + 1] ^ std::byte{kDotByteLift};
  }
}

void add_shifted(const int32_t* sums, int count, int shift, int64_t* totals) {
  for (int i = 0; i < count; ++i)
    totals[i] = static_cast<int64_t>(totals[i] + (static_cast<uint64_t>(sums[i]) << shift));
}

void sum_windows(const PixelRuns& windows, int32_t factor, int32_t* terms) {
  const auto sum = cpu().byte_dot ? sum_windows_with<NativeDot> : sum_windows_with<PortableDot>;
  sum(windows, factor, terms);
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void pack_rows(const std::byte* const* rows, int kr, const PanelColumn& to) { FL_DISPATCH(pack_rows)(rows, kr, to); }

void pack_columns(const std::byte* matrix, ptrdiff_t row_bytes, int depth, int element_size, const PanelColumn& to) {
  FL_DISPATCH(pack_columns)(matrix, row_bytes, depth, element_size, to);
}

void sum_lanes(const PanelColumn& column, int32_t* sums) { FL_DISPATCH(sum_lanes)(column, sums); }

bool has_lowest_pair(const int8_t* weights, size_t count) { return FL_DISPATCH(has_lowest_pair)(weights, count); }

bool are_finite(const float* weights, size_t count) { return FL_DISPATCH(are_finite)(weights, count); }

bool center_weights(int8_t* weights, size_t count, int8_t zero_point, int8_t* remainders) {
  return FL_DISPATCH(center_weights)(weights, count, zero_point, remainders);
}

void flip_signs(const std::byte* from, size_t count, std::byte* to) { FL_DISPATCH(flip_signs)(from, count, to); }

void round_to_bfloat16(const float* from, size_t count, std::byte* to) {
  FL_DISPATCH(round_to_bfloat16)(from, count, to);
}

void split_bytes(const std::byte* values, size_t count, std::byte* low, std::byte* high) {
  FL_DISPATCH(split_bytes)(values, count, low, high);
}

void add_shifted(const int32_t* sums, int count, int shift, int64_t* totals) {
  FL_DISPATCH(add_shifted)(sums, count, shift, totals);
}

void sum_windows(const PixelRuns& windows, int32_t factor, int32_t* terms) {
  FL_DISPATCH(sum_windows)(windows, factor, terms);
}

}  // namespace fastlite::compute
#endif
