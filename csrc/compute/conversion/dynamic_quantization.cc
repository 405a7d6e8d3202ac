#include "compute/conversion/dynamic_quantization.h"

#include <algorithm>
#include <cmath>

#define HWY_TARGET_INCLUDE "compute/conversion/dynamic_quantization.cc"
#include "compute/simd/foreach_target.h"

#include "compute/epilogue/epilogue-inl.h"

FL_SIMD_BEGIN

// A range in each lane.
struct LaneRanges {
  F32 min, max;

  // NaNs are left out.
  HWY_INLINE void widen(F32 value) {
#if HWY_ARCH_ARM_A64
    *this = {F32(vminnmq_f32(min.raw, value.raw)), F32(vmaxnmq_f32(max.raw, value.raw))};
#else
    *this = {math::at_most(min, value), math::at_least(max, value)};
#endif
  }
  HWY_INLINE LaneRanges joined(const LaneRanges& other) const {
    return {hn::Min(min, other.min), hn::Max(max, other.max)};
  }
};

HWY_INLINE LaneRanges measure_lanes(const float* values, size_t count) {
  constexpr int kChains = 4;
  const LaneRanges zero{hn::Zero(kF32), hn::Zero(kF32)};
  LaneRanges range = zero;
  const float* const end = values + count;
  if (count >= 2 * kChains * kLanes) {
    LaneRanges chains[kChains]{zero, zero, zero, zero};
    for (; values + kChains * kLanes <= end; values += kChains * kLanes) {
      FL_UNROLL for (int c = 0; c < kChains; ++c) chains[c].widen(hn::LoadU(kF32, values + c * kLanes));
    }
    range = chains[0].joined(chains[1]).joined(chains[2].joined(chains[3]));
  }
  for (; values + kLanes <= end; values += kLanes) range.widen(hn::LoadU(kF32, values));
  if (values < end) range.widen(hn::IfThenElseZero(hn::FirstN(kF32, end - values), hn::LoadU(kF32, values)));
  return range;
}

ValueRange widen_range(ValueRange range, const float* values, size_t count) {
  const auto [min, max] = measure_lanes(values, count);
  return {std::min(range.min, hn::ReduceMin(kF32, min)), std::max(range.max, hn::ReduceMax(kF32, max))};
}

// From values in the quantization's range to DotBytes.
template <bool kTiesToEven>
class Quantizer {
 public:
  HWY_INLINE explicit Quantizer(const DynamicQuantization& quantization)
      : factor_(hn::Set(kF32, quantization.inverse_scale)), zero_point_(hn::Set(kI16, quantization.zero_point)) {}

  template <int kVectors>
  HWY_INLINE U8 convert(const float* values) const {
    I32 integers[kVectors];
    FL_UNROLL for (int v = 0; v < kVectors; ++v) integers[v] = round(hn::LoadU(kF32, values + v * kLanes) * factor_);
    if constexpr (!kConvertsSlowly) return pack_bytes<DotByte>(integers, zero_point_);
    return narrow_to<DotByte>(integers, [&](I32 a, I32 b) HWY_ATTR { return low_halves(a, b) + zero_point_; });
  }

 private:
  // Where kConvertsSlowly, only the low half of the result counts.
  static HWY_INLINE I32 round(F32 product) {
    // A tie's lowest bit is clear. Setting it moves the tie away from zero, and no other value past a tie.
    if constexpr (!kTiesToEven) product = hn::BitCast(kF32, hn::BitCast(kI32, product) | hn::Set(kI32, 1));
    if constexpr (!kConvertsSlowly) return nearest_integer(product);
    return hn::BitCast(kI32, in_register(product) + hn::Set(kF32, kMiddleOfIntegers));
  }

  F32 factor_;
  I16 zero_point_;
};

template <bool kTiesToEven>
HWY_INLINE void quantize(const float* values, size_t count, const DynamicQuantization& quantization, uint8_t* bytes) {
  const Quantizer<kTiesToEven> quantizer(quantization);
  size_t i = 0;
  for (; i + kVectorBytes <= count; i += kVectorBytes) {
    hn::StoreU(quantizer.template convert<4>(values + i), kU8, bytes + i);
  }
  if (i + 2 * kLanes <= count) {
    const hn::Half<decltype(kU8)> half;
    hn::StoreU(hn::LowerHalf(half, quantizer.template convert<2>(values + i)), half, bytes + i);
    i += 2 * kLanes;
  }
  for (; i < count; i += kLanes) {
    const Narrow<uint8_t> narrow;
    store_first(hn::ResizeBitCast(narrow, quantizer.template convert<1>(values + i)), narrow, bytes + i, count - i);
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

// Each of the `kRows` rows has its range spread over kLanes / kRows adjacent lanes.
template <int kRows>
HWY_INLINE LaneRanges measure_rows(const float* values, int64_t depth) {
  if constexpr (kRows == 1) {
    return measure_lanes(values, depth);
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
