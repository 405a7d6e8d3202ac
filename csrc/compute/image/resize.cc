#include "compute/image/resize.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <span>
#include <type_traits>
#include <utility>

#include "base/buffer.h"
#include "base/shape.h"
#include "compute/movement/copy.h"

#define HWY_TARGET_INCLUDE "compute/image/resize.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/barrier-inl.h"
#include "compute/simd/math-inl.h"
#include "compute/simd/simd-inl.h"

// Input rows are stretched to the output's width once, and each output row blends two of those as one run of elements.
// Where a pixel is written a vector at a time, the lanes past its last channel fall on pixels still to be written.
FL_SIMD_BEGIN
namespace {

template <typename T>
HWY_INLINE I32 load_integers(const T* from) {
  return hn::PromoteTo(kI32, hn::LoadU(Narrow<T>(), from));
}

template <typename T>
HWY_INLINE F32 load_floats(const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(kF32, from);
  } else {
    return hn::ConvertTo(kF32, load_integers(from));
  }
}

// A method keeps kPlanes values of 32 bits for each element of a stretched row, `plane` elements apart.
template <typename T>
struct Linear {
  using Element = T;
  using Stretched = float;
  static constexpr int kPlanes = 1;

  static HWY_INLINE void stretch(const T* left, const T* right, float fraction, float* to, size_t /*plane*/) {
    F32 start = load_floats(left);
    const F32 rise = load_floats(right) - start;
    // Doubling an image's size gives many exact ties, and this tips them upwards.
    if constexpr (!std::is_same_v<T, float>) start += math::splat(0x1p-12F);
    hn::StoreU(hn::MulAdd(rise, math::splat(fraction), start), kF32, to);
  }

  static HWY_INLINE auto blend(const float* top, const float* bottom, float fraction, size_t /*plane*/) {
    const F32 start = hn::Load(kF32, top);
    const F32 blended = hn::MulAdd(hn::Load(kF32, bottom) - start, math::splat(fraction), start);
    if constexpr (std::is_same_v<T, float>) {
      return blended;
    } else {
      // Adding this leaves the nearest integer in the lowest bits.
      return hn::BitCast(kI32, blended + math::splat(0x1.8p23F));
    }
  }
};

template <typename T>
struct FixedPoint {
  using Element = T;
  using Stretched = int32_t;
  static constexpr int kPlanes = 1;

  static HWY_INLINE I32 weight(float fraction) { return hn::Set(kI32, static_cast<int32_t>(fraction * 1024)); }

  static HWY_INLINE void stretch(const T* left, const T* right, float fraction, int32_t* to, size_t /*plane*/) {
    const I32 start = load_integers(left);
    hn::StoreU(hn::ShiftLeft<10>(start) + (load_integers(right) - start) * weight(fraction), kI32, to);
  }

  static HWY_INLINE I32 blend(const int32_t* top, const int32_t* bottom, float fraction, size_t /*plane*/) {
    // With 20 fractional bits a 16-bit value overflows, so its last 10 are kept apart.
    const I32 start = hn::Load(kI32, top);
    const I32 rise = hn::Load(kI32, bottom) - start;
    const I32 coarse = start + hn::ShiftRight<10>(rise) * weight(fraction);
    const I32 fine = (rise & hn::Set(kI32, 1023)) * weight(fraction);
    const I32 sign = hn::BroadcastSignBit(coarse + hn::ShiftRight<10>(fine));
    return hn::ShiftRight<10>(coarse + hn::ShiftRight<10>(fine + sign) + hn::Set(kI32, 512));
  }
};

struct FourCorners {
  using Element = uint8_t;
  using Stretched = float;
  static constexpr int kPlanes = 3;

  static HWY_INLINE void stretch(const uint8_t* left, const uint8_t* right, float fraction, float* to, size_t plane) {
    hn::StoreU(load_floats(left), kF32, to);
    hn::StoreU(load_floats(right), kF32, to + plane);
    hn::StoreU(math::splat(fraction), kF32, to + 2 * plane);
  }

  static HWY_INLINE I32 blend(const float* top, const float* bottom, float fraction, size_t plane) {
    const F32 down = math::splat(fraction);
    const F32 up = math::splat(1 - fraction);
    const F32 right = hn::Load(kF32, top + 2 * plane);
    const F32 left = math::splat(1) - right;
    // Each product is rounded before it is added.
    F32 sum = in_register(hn::Load(kF32, top) * up * left) + in_register(hn::Load(kF32, bottom) * down * left);
    sum += in_register(hn::Load(kF32, top + plane) * up * right);
    sum += in_register(hn::Load(kF32, bottom + plane) * down * right);
    return hn::ConvertTo(kI32, sum + math::splat(0.5F));
  }
};

template <typename T>
HWY_INLINE void store_blended(I32 values, T* to, size_t count) {
  const Narrow<hwy::MakeUnsigned<T>> narrow;
  store_first(hn::BitCast(Narrow<T>(), hn::TruncateTo(narrow, hn::BitCast(kU32, values))), Narrow<T>(), to, count);
}

HWY_INLINE void store_blended(F32 values, float* to, size_t count) { store_first(values, kF32, to, count); }

template <typename Method>
HWY_NOINLINE void stretch_row(const Resampling& resampling, const void* input, int row, typename Method::Stretched* to,
                              size_t plane) {
  const size_t channels = resampling.channels;
  const auto* from = static_cast<const typename Method::Element*>(input) + row * channels * resampling.input_width;
  for (const Sample column : resampling.columns) {
    for (size_t c = 0; c < channels; c += kLanes) {
      Method::stretch(from + column.low * channels + c, from + column.high * channels + c, column.fraction, to + c,
                      plane);
    }
    to += channels;
  }
}

// The two stretched rows that an output row lies between. `stretch(source, values)` fills one.
template <typename Value>
class RowPair {
 public:
  RowPair(Value* first, Value* second) : top_{first}, bottom_{second} {}

  template <typename Stretch>
  HWY_INLINE std::pair<const Value*, const Value*> around(Sample sample, const Stretch& stretch) {
    if (bottom_.source == sample.low) std::swap(top_, bottom_);
    if (std::exchange(top_.source, sample.low) != sample.low) stretch(sample.low, top_.values);
    if (sample.high == sample.low) return {top_.values, top_.values};
    if (std::exchange(bottom_.source, sample.high) != sample.high) stretch(sample.high, bottom_.values);
    return {top_.values, bottom_.values};
  }

 private:
  struct Row {
    Value* values;
    int source = -1;
  } top_, bottom_;
};

template <typename Method>
void interpolate(const Resampling& resampling, const void* input, void* output, Span rows, std::byte* scratch) {
  const size_t length = resampling.columns.size() * resampling.channels;
  const size_t plane = round_up(length, kLanes) + kLanes;
  auto* stretched = reinterpret_cast<typename Method::Stretched*>(scratch);
  RowPair pair(stretched, stretched + Method::kPlanes * plane);
  for (int row = rows.begin; row < rows.end; ++row) {
    const Sample sample = resampling.rows[row];
    const auto [top, bottom] = pair.around(
        sample, [&](int source, auto* values) { stretch_row<Method>(resampling, input, source, values, plane); });
    auto* to = static_cast<typename Method::Element*>(output) + row * length;
    for (size_t i = 0; i < length; i += kLanes) {
      store_blended(Method::blend(top + i, bottom + i, sample.fraction, plane), to + i, length - i);
    }
  }
}

HWY_INLINE void store_indices(I32 indices, void* output, size_t at, size_t count, int index_size) {
  if (index_size == sizeof(int32_t)) return store_first(indices, kI32, static_cast<int32_t*>(output) + at, count);
  const hn::ScalableTag<int64_t> wide;
  constexpr size_t kHalf = kLanes / 2;
  int64_t* to = static_cast<int64_t*>(output) + at;
  store_first(hn::PromoteLowerTo(wide, indices), wide, to, count);
  if (count > kHalf) store_first(hn::PromoteUpperTo(wide, indices), wide, to + kHalf, count - kHalf);
}

constexpr int kRowsAtOnce = 4;

// Lists the channels that can be the largest for one of a vector of pixels, somewhere between two stretched rows of
// integers. One that ends up a whole step under another's least value cannot.
HWY_INLINE int list_contenders(const float* top, const float* bottom, int64_t plane, int channels, int* list) {
  F32 assured = math::splat(-256);
  for (int c = 0; c < channels; ++c) {
    assured = hn::Max(assured, hn::Min(hn::Load(kF32, top + c * plane), hn::Load(kF32, bottom + c * plane)));
  }
  assured -= math::splat(1.01F);
  int count = 0;
  for (int c = 0; c < channels; ++c) {
    const F32 most = hn::Max(hn::Load(kF32, top + c * plane), hn::Load(kF32, bottom + c * plane));
    list[count] = c;
    count += hn::AllTrue(kF32, most < assured) ? 0 : 1;
  }
  return count;
}

// For a vector of pixels in each of some rows that lie between the same two.
template <typename T>
HWY_INLINE void find_largest(const float* top, const float* bottom, int64_t plane, std::span<const int> channels,
                             std::span<const Sample> rows, I32 (&found)[kRowsAtOnce]) {
  float fractions[kRowsAtOnce];
  decltype(Linear<T>::blend(top, bottom, 0, 0)) largest[kRowsAtOnce];
  I32 indices[kRowsAtOnce];
  for (size_t i = 0; i < kRowsAtOnce; ++i) {
    fractions[i] = rows[std::min(i, rows.size() - 1)].fraction;
    largest[i] = Linear<T>::blend(top + channels[0] * plane, bottom + channels[0] * plane, fractions[i], 0);
    indices[i] = hn::Set(kI32, channels[0]);
  }
  for (const int c : channels.subspan(1)) {
    for (int i = 0; i < kRowsAtOnce; ++i) {
      const auto value = Linear<T>::blend(top + c * plane, bottom + c * plane, fractions[i], 0);
      const auto larger = value > largest[i];
      indices[i] = hn::IfThenElse(hn::RebindMask(kI32, larger), hn::Set(kI32, c), indices[i]);
      largest[i] = std::is_same_v<T, float> ? hn::IfThenElse(larger, value, largest[i]) : hn::Max(value, largest[i]);
    }
  }
  for (int i = 0; i < kRowsAtOnce; ++i) found[i] = indices[i];
}

// Stretched rows are kept a channel at a time, so that a vector compares the same channel of many pixels.
template <typename T>
void interpolate_argmax(const Resampling& resampling, const void* input, void* output, Span rows, std::byte* scratch) {
  const int64_t width = resampling.columns.size();
  const int64_t channels = resampling.channels;
  const int64_t plane = round_up(width, kLanes);
  constexpr int64_t kSize = sizeof(float);
  auto* planes = reinterpret_cast<float*>(scratch);
  float* interleaved = planes + 2 * channels * plane;
  auto* contenders = reinterpret_cast<int*>(interleaved + channels * plane + kLanes);
  RowPair pair(planes, planes + channels * plane);
  const auto stretch = [&](int source, float* values) {
    stretch_row<Linear<T>>(resampling, input, source, interleaved, 0);
    compute::transpose_plane(reinterpret_cast<const std::byte*>(interleaved), reinterpret_cast<std::byte*>(values),
                             {channels, kSize, plane * kSize}, {width, channels * kSize, kSize}, kSize);
  };
  for (Span group{rows.begin, rows.begin}; group.begin < rows.end; group.begin = group.end) {
    const Sample first = resampling.rows[group.begin];
    const auto lies_alike = [&](Sample sample) { return sample.low == first.low && sample.high == first.high; };
    while (group.end < rows.end && lies_alike(resampling.rows[group.end])) ++group.end;
    const auto [top, bottom] = pair.around(first, stretch);
    for (int64_t x = 0; x < width; x += kLanes) {
      size_t contender_count = channels;
      if (!std::is_same_v<T, float> && group.size() > kRowsAtOnce / 2) {
        contender_count = list_contenders(top + x, bottom + x, plane, channels, contenders);
      } else {
        std::iota(contenders, contenders + channels, 0);
      }
      for (int row = group.begin; row < group.end; row += kRowsAtOnce) {
        const int count = std::min(group.end - row, kRowsAtOnce);
        I32 indices[kRowsAtOnce];
        find_largest<T>(top + x, bottom + x, plane, {contenders, contender_count},
                        {&resampling.rows[row], static_cast<size_t>(count)}, indices);
        for (int i = 0; i < count; ++i) {
          store_indices(indices[i], output, (row + i) * width + x, width - x, resampling.index_size);
        }
      }
    }
  }
}

template <typename T>
ResampleRows linear(const Resampling& resampling) {
  return resampling.index_size == 0 ? interpolate<Linear<T>> : interpolate_argmax<T>;
}

template <int kChunk>
void copy_columns(const std::vector<Sample>& columns, const uint8_t* from, uint8_t* to, size_t pixel) {
  constexpr hn::CappedTag<uint8_t, kChunk> kTag;
  size_t left = columns.size() * pixel;
  for (const Sample column : columns) {
    for (size_t i = 0; i < pixel; i += hn::MaxLanes(kTag)) {
      store_first(hn::LoadU(kTag, from + column.low * pixel + i), kTag, to + i, left - i);
    }
    to += pixel;
    left -= pixel;
  }
}

void copy_nearest(const Resampling& resampling, const void* input, void* output, Span rows, std::byte* /*scratch*/) {
  const std::vector<Sample>& columns = resampling.columns;
  const size_t pixel = resampling.channels * element_size(resampling.type);
  const size_t length = columns.size() * pixel;
  const auto copy = pixel <= 4 ? copy_columns<4> : pixel <= 16 ? copy_columns<16> : copy_columns<kVectorBytes>;
  for (int row = rows.begin; row < rows.end; ++row) {
    const int source = resampling.rows[row].low;
    uint8_t* to = static_cast<uint8_t*>(output) + row * length;
    if (row > rows.begin && source == resampling.rows[row - 1].low) {
      std::memcpy(to, to - length, length);
    } else {
      copy(columns, static_cast<const uint8_t*>(input) + source * pixel * resampling.input_width, to, pixel);
    }
  }
}

}  // namespace

ResampleRows resample_rows(const Resampling& resampling) {
  const bool int8 = resampling.type == DType::kInt8;
  switch (resampling.method) {
    case Resampling::Method::kLinear:
      if (resampling.type == DType::kFloat32) return linear<float>(resampling);
      return int8 ? linear<int8_t>(resampling) : linear<uint8_t>(resampling);
    case Resampling::Method::kFixedPoint:
      return int8 ? interpolate<FixedPoint<int8_t>> : interpolate<FixedPoint<int16_t>>;
    case Resampling::Method::kFourCorners:
      return interpolate<FourCorners>;
    case Resampling::Method::kNearest:
      break;
  }
  return copy_nearest;
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

size_t Resampling::scratch_bytes() const {
  if (index_size != 0) {
    return channels * (3 * round_up(columns.size() * sizeof(float), kAlignment) + sizeof(int)) + kAlignment;
  }
  const int planes = method == Method::kNearest ? 0 : method == Method::kFourCorners ? 3 : 1;
  return 2 * planes * (columns.size() * channels * sizeof(float) + 2 * kAlignment);
}

ResampleRows resample_rows(const Resampling& resampling) { return FL_DISPATCH(resample_rows)(resampling); }

}  // namespace fastlite::compute
#endif
