#include "compute/conversion/dynamic_quantization.h"

#include <algorithm>
#include <cmath>

#define HWY_TARGET_INCLUDE "compute/conversion/dynamic_quantization.cc"
#include "compute/simd/foreach_target.h"

#include "compute/epilogue/epilogue-inl.h"

FL_SIMD_BEGIN

ValueRange widen_range(ValueRange range, const float* values, size_t count) {
  constexpr int kChains = 4;
  F32 min[kChains], max[kChains];
  for (int c = 0; c < kChains; ++c) min[c] = hn::Set(kF32, range.min), max[c] = hn::Set(kF32, range.max);
  size_t i = 0;
  for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
    FL_UNROLL for (int c = 0; c < kChains; ++c) {
      const F32 value = hn::LoadU(kF32, values + i + c * kLanes);
      min[c] = math::at_most(min[c], value);
      max[c] = math::at_least(max[c], value);
    }
  }
  for (; i < count; i += kLanes) {
    const F32 value = hn::IfThenElseZero(hn::FirstN(kF32, count - i), hn::LoadU(kF32, values + i));
    min[0] = math::at_most(min[0], value);
    max[0] = math::at_least(max[0], value);
  }
  return {hn::ReduceMin(kF32, hn::Min(hn::Min(min[0], min[1]), hn::Min(min[2], min[3]))),
          hn::ReduceMax(kF32, hn::Max(hn::Max(max[0], max[1]), hn::Max(max[2], max[3])))};
}

template <bool kTiesToEven>
HWY_INLINE I32 rounded(F32 product) {
  if constexpr (kTiesToEven) return nearest_integer(product);
  // The limit keeps the product and the addition from being fused.
  const F32 value = hn::Min(product, hn::Set(kF32, 256));
  return hn::ConvertInRangeTo(kI32, value + hn::CopySignToAbs(hn::Set(kF32, 0.49999997F), value));
}

template <bool kTiesToEven>
HWY_INLINE void quantize(const float* values, size_t count, const DynamicQuantization& quantization, uint8_t* bytes) {
  const int32_t signed_zero = quantization.zero_point - kDotByteLift;
  const F32 factor = hn::Set(kF32, quantization.inverse_scale);
  const I16 offset = hn::Set(kI16, 128 + signed_zero);
  const U8 sign = hn::Set(kU8, 128 - kDotByteLift);
  const auto scaled = [&](size_t at) HWY_ATTR { return rounded<kTiesToEven>(hn::LoadU(kF32, values + at) * factor); };
  size_t i = 0;
  for (; i + kVectorBytes <= count; i += kVectorBytes) {
    const I32 integers[]{scaled(i), scaled(i + kLanes), scaled(i + 2 * kLanes), scaled(i + 3 * kLanes)};
    hn::StoreU(pack_bytes(integers, offset) ^ sign, kU8, bytes + i);
  }
  for (; i < count; i += kLanes) {
    const I32 integers[]{scaled(i)};
    const Narrow<uint8_t> narrow;
    store_first(hn::ResizeBitCast(narrow, pack_bytes(integers, offset) ^ sign), narrow, bytes + i, count - i);
  }
}

void quantize_dynamically(const float* values, size_t count, const DynamicQuantization& quantization, uint8_t* bytes) {
  if (quantization.ties_to_even) return quantize<true>(values, count, quantization, bytes);
  quantize<false>(values, count, quantization, bytes);
}

// XNNPACK's rule, for one range in each lane. Of a range's two ends, the one with the smaller error fixes the zero
// point.
template <typename Tag>
HWY_INLINE void choose_as_xnnpack(Tag tag, hn::Vec<Tag> min, hn::Vec<Tag> max, DynamicQuantization* quantizations) {
  const auto all = [tag](float value) HWY_ATTR { return hn::Set(tag, value); };
  const auto is_flat = min == max;
  const auto factor = hn::IfThenElse(is_flat, all(1), all(255) / (max - min));
  const auto low = min * factor;
  const auto high = max * factor;
  auto zero = hn::IfThenElse(all(128) + hn::Abs(low) < all(127) + hn::Abs(high), all(-128) - low, all(127) - high);
  zero = hn::IfThenZeroElse(hn::Or(is_flat, hn::IsNaN(zero)), hn::Round(hn::Clamp(zero, all(-128), all(127))));
  HWY_ALIGN float lanes[3][hn::MaxLanes(tag)];
  hn::StoreU(all(1) / factor, tag, lanes[0]);
  hn::StoreU(factor, tag, lanes[1]);
  hn::StoreU(zero, tag, lanes[2]);
  for (size_t i = 0; i < hn::MaxLanes(tag); ++i) {
    quantizations[i] = {lanes[0][i], lanes[1][i], static_cast<int32_t>(lanes[2][i]) + kDotByteLift, true};
  }
}

DynamicQuantization choose_quantization(ValueRange range, DynamicRule rule) {
  DynamicQuantization chosen{.zero_point = kDotByteLift};
  if (rule == DynamicRule::kXnnpack) {
    const hn::CappedTag<float, 1> one;
    choose_as_xnnpack(one, hn::Set(one, range.min), hn::Set(one, range.max), &chosen);
    return chosen;
  }
  if (range.min == range.max) return chosen;
  if (rule == DynamicRule::kSymmetric) {
    const float limit = std::max(-range.min, range.max);
    return {limit / 127, 127 / limit, kDotByteLift};
  }
  const double scale = double{range.max - range.min} / 255;
  const double low = range.min / scale;
  const double high = range.max / scale;
  const double zero = 128 + std::abs(low) < 127 + std::abs(high) ? -128 - low : 127 - high;
  if (!std::isnan(zero)) chosen.zero_point += static_cast<int32_t>(std::round(std::clamp(zero, -128.0, 127.0)));
  chosen.scale = static_cast<float>(scale);
  chosen.inverse_scale = 1 / chosen.scale;
  return chosen;
}

struct LaneRanges {
  F32 min, max;
};

// Each of the `kRows` rows has its range spread over kLanes / kRows adjacent lanes.
template <int kRows>
HWY_INLINE LaneRanges measure_rows(const float* values, int64_t depth) {
  if constexpr (kRows == 1) {
    LaneRanges range{hn::Zero(kF32), hn::Zero(kF32)};
    const auto widen = [&](F32 value)
                           HWY_ATTR { range = {math::at_most(range.min, value), math::at_least(range.max, value)}; };
    int64_t i = 0;
    for (; i + kLanes <= depth; i += kLanes) widen(hn::LoadU(kF32, values + i));
    if (i < depth) widen(hn::IfThenElseZero(hn::FirstN(kF32, depth - i), hn::LoadU(kF32, values + i)));
    return range;
  } else {
    const LaneRanges first = measure_rows<kRows / 2>(values, depth);
    const LaneRanges last = measure_rows<kRows / 2>(values + kRows / 2 * depth, depth);
    return {hn::Min(hn::ConcatEven(kF32, last.min, first.min), hn::ConcatOdd(kF32, last.min, first.min)),
            hn::Max(hn::ConcatEven(kF32, last.max, first.max), hn::ConcatOdd(kF32, last.max, first.max))};
  }
}

void quantize_rows(const float* values, int64_t rows, int64_t depth, DynamicRule rule,
                   DynamicQuantization* quantizations, uint8_t* bytes) {
  // Short rows are measured one to a lane, and are still in L1 afterwards. Long ones go a few at a time, so that they
  // need not wait for their divisions.
  constexpr int64_t kMostValuesInLanes = 6144;
  constexpr int64_t kLongRows = 4;
  const bool in_lanes = rule == DynamicRule::kXnnpack && depth * kLanes <= kMostValuesInLanes;
  for (int64_t row = 0, end = 0; row < rows;) {
    if (in_lanes && row + kLanes <= rows) {
      const LaneRanges ranges = measure_rows<kLanes>(values + row * depth, depth);
      choose_as_xnnpack(kF32, ranges.min, ranges.max, quantizations + row);
      for (end = row + kLanes; row < end; ++row)
        quantize<true>(values + row * depth, depth, quantizations[row], bytes + row * depth);
      continue;
    }
    end = std::min(row + kLongRows, rows);
    ValueRange ranges[kLongRows];
    for (int64_t i = row; i < end; ++i) ranges[i - row] = HWY_NAMESPACE::widen_range({}, values + i * depth, depth);
    for (int64_t i = row; i < end; ++i) quantizations[i] = HWY_NAMESPACE::choose_quantization(ranges[i - row], rule);
    for (; row < end; ++row)
      HWY_NAMESPACE::quantize_dynamically(values + row * depth, depth, quantizations[row], bytes + row * depth);
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

ValueRange widen_range(ValueRange range, const float* values, size_t count) {
  return FL_DISPATCH(widen_range)(range, values, count);
}

DynamicQuantization choose_quantization(ValueRange range, DynamicRule rule) {
  return FL_DISPATCH(choose_quantization)(range, rule);
}

void quantize_rows(const float* values, int64_t rows, int64_t depth, DynamicRule rule,
                   DynamicQuantization* quantizations, void* bytes) {
  FL_DISPATCH(quantize_rows)(values, rows, depth, rule, quantizations, static_cast<uint8_t*>(bytes));
}

void quantize_dynamically(const float* values, size_t count, const DynamicQuantization& quantization, void* bytes) {
  FL_DISPATCH(quantize_dynamically)(values, count, quantization, static_cast<uint8_t*>(bytes));
}

}  // namespace fastlite::compute
#endif
