#include <cmath>

#include "compute/elementwise/quantized.h"
#include "compute/movement/copy.h"

#define HWY_TARGET_INCLUDE "compute/elementwise/tables.cc"
#include "compute/simd/foreach_target.h"

#include "compute/elementwise/map-inl.h"

FL_SIMD_BEGIN
namespace {

// The logistic at multiples of 1/24, in units of 2^-16, each in the low half of an entry below its rise to the next.
// A point is raised by half of the sag of its segment's middle, which halves the error of the interpolation.
const int32_t* logistic_segments() {
  static const std::array<int32_t, 256> segments = [] {
    const auto logistic = [](double step) { return 65536 / (1 + std::exp(-step / 24)); };
    const auto point = [&](int i) {
      const double sag = logistic(i + 0.5) - (logistic(i) + logistic(i + 1)) / 2;
      return i >= 255 ? 65535 : static_cast<int32_t>(std::lround(logistic(i) + sag / 2));
    };
    std::array<int32_t, 256> entries{};
    for (int i = 0; i < 256; ++i) entries[i] = point(i) | (point(i + 1) - point(i)) << 16;
    return entries;
  }();
  return segments.data();
}

}  // namespace

void interpolate(Map::Inputs inputs, void* output, size_t count, const void* options) {
  const int32_t* segments = static_cast<const Polyline*>(options)->segments();
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += kLanes) {
    const I32 x = load_as<int16_t>(kI32, input, i);
    const I32 segment = hn::GatherIndex(kI32, segments, hn::ShiftRight<7>(x) + hn::Set(kI32, Polyline::kSegments / 2));
    const I32 rise = hn::ShiftRight<7>(hn::ShiftRight<16>(segment) * (x & hn::Set(kI32, 127)) + hn::Set(kI32, 64));
    store_as<uint16_t>(hn::TruncateTo(Narrow<uint16_t>(), hn::BitCast(kU32, segment + rise)), output, i, count);
  }
}

// tanh x is 2 logistic(2x) - 1, so it reads the same table at twice the pace.
template <bool kTanh>
void sigmoid(Map::Inputs inputs, void* output, size_t count, const void* options) {
  constexpr int kFractionBits = kTanh ? 8 : 9;
  constexpr int kDroppedBits = kTanh ? 8 : 10;
  constexpr int32_t kOne = 1 << (16 + kFractionBits);
  constexpr int32_t kLimit = kTanh ? 0xFFFF << 8 : 0x7FFF << 10;
  constexpr int32_t kOffset = (1 << (kDroppedBits - 1)) - (kTanh ? kOne / 2 : 0);
  const auto parameters = read_options<Sigmoid>(options);
  const I32 half = hn::Set(kI32, (1 << parameters.shift) >> 1);
  const I32 last = hn::Set(kI32, 255);
  const int32_t* segments = logistic_segments();
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += kLanes) {
    const I32 product = load_as<int16_t>(kI32, input, i) * hn::Set(kI32, parameters.factor);
    const I32 x = hn::ShiftRightSame(product + half, parameters.shift);
    const I32 index = hn::Min(hn::ShiftRight<kFractionBits>(hn::Abs(x)), last);
    const I32 fraction = hn::Abs(x) & hn::Set(kI32, (1 << kFractionBits) - 1);
    const I32 segment = hn::GatherIndex(kI32, segments, index);
    I32 y = hn::ShiftLeft<kFractionBits>(segment & hn::Set(kI32, 0xFFFF)) + hn::ShiftRight<16>(segment) * fraction;
    y = hn::IfThenElse(index == last, hn::Set(kI32, kLimit), y);
    y = hn::IfNegativeThenElse(x, hn::Set(kI32, kOne - 1) - y, y);
    store_as<int16_t>(hn::ShiftRight<kDroppedBits>(y + hn::Set(kI32, kOffset)), output, i, count);
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

Map look_up_bytes(const std::array<uint8_t, 256>& table) {
  // The loop reads the table for every vector, and a load across two cache lines costs double.
  struct alignas(64) Aligned {
    std::array<uint8_t, 256> entries;
  };
  return Map::from([aligned = Aligned{table}](Map::Inputs inputs, void* output, size_t count) {
    look_up_runs(aligned.entries.data(), static_cast<const uint8_t*>(inputs[0]), static_cast<uint8_t*>(output), {},
                 count);
  });
}

Polyline::Polyline(const std::array<int16_t, kSegments + 1>& points) {
  for (int i = 0; i < kSegments; ++i) {
    segments_[i] = static_cast<uint16_t>(points[i]) | (points[i + 1] - points[i]) << 16;
  }
}

Map interpolate(const Polyline& polyline) { return {FL_DISPATCH(interpolate), polyline}; }

Map sigmoid(const Sigmoid& parameters) {
  return {parameters.tanh ? FL_DISPATCH(sigmoid<true>) : FL_DISPATCH(sigmoid<false>), parameters};
}

}  // namespace fastlite::compute
#endif
