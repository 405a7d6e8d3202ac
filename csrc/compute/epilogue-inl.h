// Included once for each target.
#if defined(FASTLITE_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_EPILOGUE_INL_H
#undef FASTLITE_EPILOGUE_INL_H
#else
#define FASTLITE_EPILOGUE_INL_H
#endif

#include <type_traits>

#include "compute/epilogue.h"
#include "compute/lookup-inl.h"
#include "compute/math-inl.h"
#include "compute/simd-inl.h"

// Applies an Epilogue to a tile of sums: in registers for the common cases, and through finish_block for the rest.
FL_SIMD_BEGIN

#define FL_UNROLL _Pragma("GCC unroll 32")

void finish_block(const Epilogue& epilogue, const SumBlock& block, const Destination& to);

// Ties go to even. The value must fit.
HWY_INLINE I32 nearest_integer(F32 value) {
#if HWY_TARGET == HWY_AVX3
  return I32{_mm512_cvtps_epi32(value.raw)};
#elif HWY_TARGET == HWY_AVX2
  return I32{_mm256_cvtps_epi32(value.raw)};
#else
  return hn::NearestInt(value);
#endif
}

// The lanes of the vectors in order, plus `offset`, saturated to unsigned bytes. Without `kInOrder`, each 16 bytes
// come from the same 16 bytes of the four vectors.
template <bool kInOrder = true, int kVectors>
HWY_INLINE U8 pack_bytes(const I32 (&values)[kVectors], I16 offset) {
  static_assert(kVectors <= 4);
  constexpr int kLast = kVectors - 1;
  const I16 low = hn::SaturatedAdd(hn::ReorderDemote2To(kI16, values[0], values[HWY_MIN(1, kLast)]), offset);
  I16 high = low;
  if constexpr (kVectors > 2) high = hn::SaturatedAdd(hn::ReorderDemote2To(kI16, values[2], values[kLast]), offset);
  const U8 bytes = hn::ReorderDemote2To(kU8, low, high);
  if constexpr (kVectorBytes == 16 || !kInOrder) {
    return bytes;
  } else {
    // x86 packs each 16 bytes on their own.
    constexpr int kBlocks = kVectorBytes / 16;
    const I32 lane = hn::Iota(kI32, 0);
    const I32 source = hn::ShiftLeft<2>(lane & hn::Set(kI32, kBlocks - 1)) + hn::ShiftRight<kBlocks / 2>(lane);
    return hn::BitCast(kU8, hn::TableLookupLanes(hn::BitCast(kI32, bytes), hn::IndicesFromVec(kI32, source)));
  }
}

// Turns scaled sums into stored bytes. Signed ones are packed and clamped as unsigned, and then get their sign back.
class BytePacker {
 public:
  HWY_INLINE explicit BytePacker(const IntegerStages& stages) {
    const int lift = stages.clamp.min < 0 ? 128 : 0;
    offset_ = hn::Set(kI16, stages.zero_point + lift);
    min_ = hn::Set(kU8, stages.clamp.min + lift);
    max_ = hn::Set(kU8, stages.clamp.max + lift);
    sign_ = hn::Set(kU8, lift);
  }

  template <int kVectors>
  HWY_INLINE U8 operator()(const I32 (&values)[kVectors]) const {
    return clamp(pack_bytes(values, offset_));
  }
  HWY_INLINE U8 in_blocks(const I32 (&values)[4]) const { return clamp(pack_bytes<false>(values, offset_)); }

 private:
  HWY_INLINE U8 clamp(U8 bytes) const { return hn::Min(hn::Max(bytes, min_), max_) ^ sign_; }

  I16 offset_;
  U8 min_, max_, sign_;
};

// Without masks, only whole vectors are stored at once.
inline constexpr bool kHasMaskedStores = HWY_TARGET == HWY_AVX3;

// Stores the `count` bytes that kVectors vectors of sums became.
template <int kVectors>
HWY_INLINE void store_packed(U8 bytes, uint8_t* to, [[maybe_unused]] int count) {
  const hn::FixedTag<uint8_t, (kVectors == 3 ? 4 : kVectors) * kLanes> tag;
  if constexpr (kHasMaskedStores) {
    hn::BlendedStore(hn::ResizeBitCast(tag, bytes), hn::FirstN(tag, count), tag, to);
  } else if constexpr (kVectors == 3) {
    const hn::Half<decltype(tag)> half;
    hn::StoreU(hn::LowerHalf(half, bytes), half, to);
    hn::StoreU(hn::ResizeBitCast(Narrow<uint8_t>(), hn::UpperHalf(half, bytes)), Narrow<uint8_t>(), to + 2 * kLanes);
  } else {
    hn::StoreU(hn::ResizeBitCast(tag, bytes), tag, to);
  }
}

template <int kPixels, int kVectors>
HWY_INLINE void clamp_tile(F32 (&values)[kPixels][kVectors], FloatRange range) {
  if (range.min != FloatRange{}.min) {
    const F32 min = hn::Set(kF32, range.min);
    FL_UNROLL for (auto& pixel : values) { FL_UNROLL for (F32& value : pixel) value = math::at_least(value, min); }
  }
  if (range.max != FloatRange{}.max) {
    const F32 max = hn::Set(kF32, range.max);
    FL_UNROLL for (auto& pixel : values) { FL_UNROLL for (F32& value : pixel) value = math::at_most(value, max); }
  }
}

template <int kPixels, int kVectors>
HWY_INLINE void finish_in_registers(const Epilogue& epilogue, F32 (&sums)[kPixels][kVectors], int channel, int channels,
                                    const Destination& to, int pixels = kPixels) {
  clamp_tile(sums, epilogue.floats.clamp);
  if (epilogue.residual_channels > 0) {
    const std::byte* residual = to.residual + channel * sizeof(float);
    FL_UNROLL for (int p = 0; p < kPixels; ++p) {
      if (p >= pixels) break;
      FL_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[p][v] += hn::LoadU(kF32, reinterpret_cast<const float*>(residual) + v * kLanes);
      }
      residual += to.residual_pitch;
    }
    clamp_tile(sums, epilogue.floats.sum_clamp);
  }
  if (const float* slopes = epilogue.floats.last.slopes) {
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      const F32 slope = hn::LoadU(kF32, slopes + channel + v * kLanes);
      FL_UNROLL for (auto& pixel : sums) pixel[v] = math::prelu(pixel[v], slope);
    }
  }
  constexpr int kLast = kVectors - 1;
  [[maybe_unused]] const auto last_lanes = hn::FirstN(kF32, channels - kLast * kLanes);
  const ptrdiff_t pitch = to.pitch;
  std::byte* output = to.output + channel * sizeof(float);
  FL_UNROLL for (int p = 0; p < kPixels; ++p) {
    if (p >= pixels) break;
    const auto& pixel = sums[p];
    auto* values = reinterpret_cast<float*>(output);
    FL_UNROLL for (int v = 0; v < kLast; ++v) hn::StoreU(pixel[v], kF32, values + v * kLanes);
    if constexpr (kHasMaskedStores) {
      hn::BlendedStore(pixel[kLast], last_lanes, kF32, values + kLast * kLanes);
    } else {
      hn::StoreU(pixel[kLast], kF32, values + kLast * kLanes);
    }
    output += pitch;
  }
}

template <int kPixels, int kVectors>
HWY_INLINE void finish_in_registers(const Epilogue& epilogue, I32 (&sums)[kPixels][kVectors], int channel, int channels,
                                    const Destination& to) {
  FL_UNROLL for (int v = 0; v < kVectors; ++v) {
    const F32 scale = hn::LoadU(kF32, epilogue.scales + channel + v * kLanes);
    FL_UNROLL for (auto& pixel : sums) pixel[v] = nearest_integer(hn::ConvertTo(kF32, pixel[v]) * scale);
  }
  const IntegerStages& stages = epilogue.integers;
  const BytePacker pack(stages);
  U8 bytes[kPixels];
  FL_UNROLL for (int p = 0; p < kPixels; ++p) bytes[p] = pack(sums[p]);
  if constexpr (HWY_TARGET == HWY_AVX3) {
    if (stages.table != nullptr) {
      FL_UNROLL for (U8& pixel : bytes) pixel = look_up(stages.table, pixel, true);
    }
  }
  const ptrdiff_t pitch = to.pitch;
  auto* output = reinterpret_cast<uint8_t*>(to.output) + channel;
  FL_UNROLL for (const U8& pixel : bytes) {
    store_packed<kVectors>(pixel, output, channels);
    output += pitch;
  }
}

// As finish_tile, but always through memory: a few instructions, for tiles that seldom run.
template <typename Sums, int kPixels, int kVectors>
HWY_INLINE void finish_through_memory(const Epilogue& epilogue, Sums (&sums)[kPixels][kVectors], int pixels,
                                      int channel, int channels, const Destination& to) {
  const hn::DFromV<Sums> tag;
  HWY_ALIGN hn::TFromV<Sums> block[kPixels][kVectors * kLanes];
  FL_UNROLL for (int p = 0; p < kPixels; ++p) {
    FL_UNROLL for (int v = 0; v < kVectors; ++v) hn::Store(sums[p][v], tag, block[p] + v * kLanes);
  }
  HWY_NAMESPACE::finish_block(epilogue, {block, kVectors * kLanes, pixels, channel, channels}, to);
}

// Finishes and stores the first `pixels` rows of a tile of F32 or I32 sums. They are for `channels` channels from
// `channel` on, which must reach into the last vector.
template <typename Sums, int kPixels, int kVectors>
HWY_INLINE void finish_tile(const Epilogue& epilogue, Sums (&sums)[kPixels][kVectors], int pixels, int channel,
                            int channels, const Destination& to) {
  if (epilogue.in_registers && pixels == kPixels && (kHasMaskedStores || channels == kVectors * kLanes)) {
    finish_in_registers(epilogue, sums, channel, channels, to);
  } else {
    finish_through_memory(epilogue, sums, pixels, channel, channels, to);
  }
}

FL_SIMD_END

#endif
