#include "compute/reduction/reduce.h"

#include <algorithm>

#define HWY_TARGET_INCLUDE "compute/reduction/reduce.cc"
#include "compute/simd/foreach_target.h"

#include "compute/reduction/reduce-inl.h"

FL_SIMD_BEGIN
namespace {

template <ReduceKind kKind, typename T, typename Total>
HWY_NOINLINE void reduce_rows(const T* input, Total* output, size_t rows, size_t length) {
  using F = Fold<kKind, Total>;
  for (size_t first = 0; first < rows; first += F::kWidth) {
    const auto totals = F::rows(std::min(F::kWidth, rows - first), [&](size_t r) HWY_ATTR {
      const T* row = input + (first + r) * length;
      return F::row(length, [&](size_t i) HWY_ATTR { return load_as<T>(typename F::Tag(), row, i); });
    });
    store_as<Total>(totals, output, first, rows);
  }
}

// Adds up to 256 rows in 16 bits, a whole vector of bytes at a time. Returns how many columns it did.
template <typename T>
HWY_INLINE size_t sum_byte_columns(const T* input, size_t rows, size_t pitch, size_t columns, int32_t* output,
                                   bool add) {
  const hn::ScalableTag<hwy::MakeWide<T>> wide;
  size_t column = 0;
  for (; column + kVectorBytes <= columns; column += kVectorBytes) {
    hn::Vec<decltype(wide)> sums[]{hn::Zero(wide), hn::Zero(wide)};
    for (size_t row = 0; row < rows; ++row) {
      const auto bytes = hn::LoadU(hn::ScalableTag<T>(), input + row * pitch + column);
      sums[0] += hn::PromoteLowerTo(wide, bytes);
      sums[1] += hn::PromoteUpperTo(wide, bytes);
    }
    FL_UNROLL for (int v = 0; v < 4; ++v) {
      int32_t* totals = output + column + v * kLanes;
      const I32 sum = v % 2 == 0 ? hn::PromoteLowerTo(kI32, sums[v / 2]) : hn::PromoteUpperTo(kI32, sums[v / 2]);
      hn::StoreU(add ? sum + hn::LoadU(kI32, totals) : sum, kI32, totals);
    }
  }
  return column;
}

// Bands of rows keep the reads in order, and the rounding errors of long sums small.
template <ReduceKind kKind, typename T, typename Total>
HWY_NOINLINE void reduce_columns(const T* input, size_t rows, size_t pitch, size_t columns, Total* output, bool add) {
  using F = Fold<kKind, Total>;
  const typename F::Tag tag;
  constexpr bool kSumsBytes = kKind == ReduceKind::kSum && sizeof(T) == 1 && std::is_same_v<Total, int32_t>;
  const size_t band = std::clamp<size_t>(16384 / (pitch * sizeof(T)), 16, kSumsBytes ? 256 : 16384);
  for (size_t first = 0; first < rows; first += band, add = true) {
    size_t column = 0;
    if constexpr (kSumsBytes) {
      column = sum_byte_columns(input + first * pitch, std::min(band, rows - first), pitch, columns, output, add);
    }
    for (; column < columns; column += F::kWidth) {
      const T* top = input + first * pitch + column;
      auto total =
          F::vectors(std::min(band, rows - first), pitch, [&](size_t i) HWY_ATTR { return load_as<T>(tag, top, i); });
      // The rest of a last vector may be another thread's.
      if (add) total = F::combine(hn::LoadN(tag, output + column, columns - column), total);
      store_as<Total>(total, output, column, columns);
    }
  }
}

template <ReduceKind kKind, typename T, typename Total>
void reduce(const void* erased_input, void* erased_output, const Reduction& shape) {
  constexpr size_t kWidth = Fold<kKind, Total>::kWidth;
  const auto* input = static_cast<const T*>(erased_input);
  auto* output = static_cast<Total*>(erased_output);
  const auto [outer, length, inner, columns] = shape;
  if (inner == 1) return reduce_rows<kKind>(input, output, outer, length);
  for (size_t i = 0; i < outer; ++i, input += length * inner, output += inner) {
    // Several narrow rows are read as one, which fills the vectors.
    const size_t folded = inner < kWidth && length >= 4 * kWidth ? length - length % kWidth : 0;
    if (folded > 0) {
      Total partial[kWidth * (kWidth + 1)] = {};
      reduce_columns<kKind>(input, folded / kWidth, inner * kWidth, inner * kWidth, partial, false);
      reduce_columns<kKind, Total>(partial, kWidth, inner, columns, output, false);
    }
    reduce_columns<kKind>(input + folded * inner, length - folded, inner, columns, output, folded > 0);
  }
}

template <typename T, typename Total>
Reducer reducer_of(ReduceKind kind) {
  using enum ReduceKind;
  if (kind == kSum) return reduce<kSum, T, Total>;
  if (kind == kProduct) return reduce<kProduct, T, Total>;
  return kind == kMax ? reduce<kMax, T, Total> : reduce<kMin, T, Total>;
}

// Finds each row's extreme, and then the least index that holds it.
template <ReduceKind kKind, typename T, typename Lane>
void index_in_rows(const T* input, int32_t* output, size_t rows, size_t length) {
  using Least = Fold<ReduceKind::kMin, int32_t>;
  const hn::ScalableTag<Lane> tag;
  const I32 none = Least::start();
  for (size_t first = 0; first < rows; first += kLanes) {
    const size_t count = std::min<size_t>(kLanes, rows - first);
    Lane extremes[kLanes];
    reduce_rows<kKind>(input + first * length, extremes, count, length);
    const I32 indices = Least::rows(count, [&](size_t r) HWY_ATTR {
      const T* row = input + (first + r) * length;
      const auto extreme = hn::Set(tag, extremes[r]);
      return Least::row(length, [&](size_t i) HWY_ATTR {
        const I32 index = hn::Iota(kI32, 0) + hn::Set(kI32, static_cast<int32_t>(i));
        return hn::IfThenElse(hn::RebindMask(kI32, load_as<T>(tag, row, i) == extreme), index, none);
      });
    });
    store_as<int32_t>(hn::IfThenZeroElse(indices == none, indices), output, first, rows);
  }
}

// In each lane, the index of the first extreme among `at(0)`, `at(1)` and so on.
template <ReduceKind kKind, typename Lane, typename At>
HWY_INLINE I32 first_extreme(size_t count, const At& at) {
  auto best = Fold<kKind, Lane>::start();
  I32 index = hn::Zero(kI32);
  for (size_t i = 0; i < count; ++i) {
    const auto x = at(i);
    const auto better = hn::RebindMask(kI32, kKind == ReduceKind::kMax ? x > best : x < best);
    index = hn::IfThenElse(better, hn::Set(kI32, static_cast<int32_t>(i)), index);
    best = Fold<kKind, Lane>::combine(best, x);
  }
  return index;
}

template <ReduceKind kKind>
void index_in_short_rows(const float* input, int32_t* output, size_t rows, size_t length) {
  by_columns(input, rows, length, [&](auto& x, size_t first, size_t /*count*/) HWY_ATTR {
    const I32 index = first_extreme<kKind, float>(std::size(x), [&](size_t i) HWY_ATTR { return x[i]; });
    store_as<int32_t>(index, output, first, rows);
  });
}

// In short rows of bytes, each value and its index make one 16-bit key, whose minimum is the answer.
HWY_NOINLINE void index_in_byte_rows(const uint8_t* input, int32_t* output, size_t rows, size_t length, uint8_t flip) {
  using Least = Fold<ReduceKind::kMin, uint16_t>;
  const U16 lanes = hn::Iota(kU16, static_cast<uint16_t>(flip << 8));
  const U16 beyond = hn::VecFromMask(kU16, hn::Not(hn::FirstN(kU16, length)));
  for (size_t first = 0; first < rows; first += Least::kWidth) {
    const auto keys = [&](size_t r, size_t i) HWY_ATTR {
      const U16 values = hn::ShiftLeft<8>(load_as<uint8_t>(kU16, input, (first + r) * length + i));
      return values ^ (lanes + hn::Set(kU16, static_cast<uint16_t>(i)));
    };
    const size_t count = std::min(Least::kWidth, rows - first);
    const U16 least = length <= Least::kWidth
                          ? Least::rows(count, [&](size_t r) HWY_ATTR { return keys(r, 0) | beyond; })
                          : Least::rows(count, [&](size_t r) HWY_ATTR {
                              return Least::row(length, [&](size_t i) HWY_ATTR { return keys(r, i); });
                            });
    const U16 indices = least & hn::Set(kU16, 0xFF);
    store_as<int32_t>(hn::PromoteLowerTo(kI32, indices), output, first, rows);
    if (count > kLanes) store_as<int32_t>(hn::PromoteUpperTo(kI32, indices), output, first + kLanes, rows);
  }
}

template <ReduceKind kKind, typename T, typename Lane>
void find_index(const void* erased_input, void* erased_output, const Reduction& shape) {
  const auto* input = static_cast<const T*>(erased_input);
  auto* output = static_cast<int32_t*>(erased_output);
  const auto [outer, length, inner, columns] = shape;
  if (sizeof(T) == 1 && inner == 1 && length <= 256) {
    const uint8_t flip = (hwy::IsSigned<T>() ? 0x80 : 0) ^ (kKind == ReduceKind::kMax ? 0xFF : 0);
    return index_in_byte_rows(static_cast<const uint8_t*>(erased_input), output, outer, length, flip);
  }
  if (hwy::IsFloat<T>() && inner == 1 && is_short_row(length)) {
    return index_in_short_rows<kKind>(static_cast<const float*>(erased_input), output, outer, length);
  }
  if (inner == 1) return index_in_rows<kKind, T, Lane>(input, output, outer, length);
  const hn::ScalableTag<Lane> tag;
  for (size_t i = 0; i < outer; ++i, input += length * inner, output += inner) {
    for (size_t column = 0; column < columns; column += kLanes) {
      const I32 index = first_extreme<kKind, Lane>(
          length, [&](size_t row) HWY_ATTR { return load_as<T>(tag, input, row * inner + column); });
      store_as<int32_t>(index, output, column, columns);
    }
  }
}

template <ReduceKind kKind>
Reducer index_reducer_of(DType input) {
  if (input == DType::kFloat32) return find_index<kKind, float, float>;
  if (input == DType::kInt8) return find_index<kKind, int8_t, int32_t>;
  if (input == DType::kUInt8 || input == DType::kBool) return find_index<kKind, uint8_t, int32_t>;
  if (input == DType::kInt16) return find_index<kKind, int16_t, int32_t>;
  return input == DType::kInt32 ? find_index<kKind, int32_t, int32_t> : nullptr;
}

}  // namespace

Reducer reducer(ReduceKind kind, DType input, DType total) {
  using enum DType;
  if (input == kFloat32) return reducer_of<float, float>(kind);
  if (total == kInt64 && input == kInt8) return reduce<ReduceKind::kSum, int8_t, int64_t>;
  if (total == kInt64 && input == kUInt8) return reduce<ReduceKind::kSum, uint8_t, int64_t>;
  if (total == kInt64 && input == kInt16) return reduce<ReduceKind::kSum, int16_t, int64_t>;
  if (input == kInt8) return reducer_of<int8_t, int32_t>(kind);
  if (input == kUInt8 || input == kBool) return reducer_of<uint8_t, int32_t>(kind);
  if (input == kInt16) return reducer_of<int16_t, int32_t>(kind);
  if (input == kInt32 && total == kInt64) return reduce<ReduceKind::kSum, int32_t, int64_t>;
  if (input == kInt32) return reducer_of<int32_t, int32_t>(kind);
  return input == kInt64 ? reducer_of<int64_t, int64_t>(kind) : nullptr;
}

Reducer index_reducer(ReduceKind kind, DType input) {
  return kind == ReduceKind::kArgMax ? index_reducer_of<ReduceKind::kMax>(input)
                                     : index_reducer_of<ReduceKind::kMin>(input);
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

Reducer reducer(ReduceKind kind, DType input, DType total) { return FL_DISPATCH(reducer)(kind, input, total); }

Reducer index_reducer(ReduceKind kind, DType input) { return FL_DISPATCH(index_reducer)(kind, input); }

}  // namespace fastlite::compute
#endif
