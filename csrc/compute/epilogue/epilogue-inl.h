// Included once for each target.
#if defined(FASTLITE_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_EPILOGUE_INL_H
#undef FASTLITE_EPILOGUE_INL_H
#else
#define FASTLITE_EPILOGUE_INL_H
#endif

#include <bit>
#include <type_traits>

#include "compute/epilogue/epilogue.h"
#include "compute/epilogue/packing-inl.h"
#include "compute/simd/lookup-inl.h"
#include "compute/simd/math-inl.h"
#include "compute/simd/simd-inl.h"

// Applies an Epilogue to a tile of sums: in registers for the common cases, and through finish_block for the rest.
FL_SIMD_BEGIN

void finish_block(const Epilogue& epilogue, const SumBlock& block, const Destination& to);

HWY_INLINE I32 clamp_integers(I32 value, IntegerRange range) {
  return hn::Min(hn::Max(value, hn::Set(kI32, range.min)), hn::Set(kI32, range.max));
}

// Signed bytes come out 128 too high if `sign` is 128.
HWY_INLINE I32 load_lifted_bytes(const void* bytes, I32 sign) {
  return hn::PromoteTo(kI32, hn::LoadU(Narrow<uint8_t>(), static_cast<const uint8_t*>(bytes))) ^ sign;
}

// A QuantizedAdd, up to its zero point and clamp.
class ResidualAdder {
 public:
  HWY_INLINE explicit ResidualAdder(const QuantizedAdd& add)
      : own_factor_(hn::Set(kI32, add.own_factor)),
        residual_factor_(hn::Set(kI32, add.residual_factor)),
        sign_(hn::Set(kI32, add.residual_is_signed ? 128 : 0)),
        offset_(hn::Set(kI32, add.offset - (add.residual_is_signed ? 128 * add.residual_factor : 0))),
        shift_(add.shift) {}

  HWY_INLINE I32 operator()(I32 own, const std::byte* residual) const {
    const I32 sum = own * own_factor_ + load_lifted_bytes(residual, sign_) * residual_factor_;
    return hn::ShiftRightSame(sum + offset_, shift_);
  }

 private:
  I32 own_factor_, residual_factor_, sign_, offset_;
  int shift_;
};

// Turns one vector of channels of a hybrid product's sums into floats. With kBounded it gives the same bits without
// converting, for sums that started from kMiddleOfIntegers.
template <bool kBounded = false>
class Rescaler {
 public:
  HWY_INLINE Rescaler(const Epilogue& epilogue, int channel, const DynamicQuantization& input)
      : offset_(weight_sums(epilogue, channel) * hn::Set(Tag(), input.zero_point)),
        scale_(hn::LoadU(kF32, epilogue.scales + channel) * hn::Set(kF32, input.scale)),
        bias_(epilogue.bias + channel) {
    if constexpr (kBounded) offset_ += hn::Set(kF32, kMiddleOfIntegers);
    if constexpr (kConvertsSlowly && !kBounded) offset_ += hn::Set(kI32, epilogue.sum_offset);
  }

  HWY_INLINE F32 operator()(I32 sums) const {
    if constexpr (kBounded) {
      return hn::MulAdd(hn::BitCast(kF32, sums) - offset_, scale_, load_afresh(kF32, bias_));
    } else {
      return hn::MulAdd(hn::ConvertTo(kF32, sums - offset_), scale_, load_afresh(kF32, bias_));
    }
  }

 private:
  using Tag = hn::ScalableTag<std::conditional_t<kBounded, float, int32_t>>;

  static HWY_INLINE hn::Vec<Tag> weight_sums(const Epilogue& epilogue, int channel) {
    const I32 sums = hn::LoadU(kI32, epilogue.weight_sums + channel);
    if constexpr (kBounded) {
      return hn::ConvertTo(kF32, sums);
    } else {
      return sums;
    }
  }

  hn::Vec<Tag> offset_;
  F32 scale_;
  const float* bias_;
};

// Without masks, only whole vectors of bytes are stored at once.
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
  // By their bits, since comparing floats takes a multiplier's turn.
  const auto differ = [](float a, float b) { return std::bit_cast<uint32_t>(a) != std::bit_cast<uint32_t>(b); };
  if (differ(range.min, FloatRange{}.min)) {
    const F32 min = hn::Set(kF32, range.min);
    FL_UNROLL for (auto& pixel : values) { FL_UNROLL for (F32& value : pixel) value = math::floored(value, min); }
  }
  if (differ(range.max, FloatRange{}.max)) {
    const F32 max = hn::Set(kF32, range.max);
    FL_UNROLL for (auto& pixel : values) { FL_UNROLL for (F32& value : pixel) value = math::capped(value, max); }
  }
}

// Only the first `channels` have a residual.
template <int kPixels, int kVectors>
HWY_INLINE void add_residual_tile(F32 (&sums)[kPixels][kVectors], const std::byte* residual, ptrdiff_t pitch,
                                  int channels, int pixels) {
  const auto add_column = [&](int v, const auto& load) FL_INLINE_LAMBDA {
    FL_UNROLL for (int p = 0; p < kPixels; ++p) {
      if (p < pixels) sums[p][v] += load(reinterpret_cast<const float*>(residual + p * pitch) + v * kLanes);
    }
  };
  FL_UNROLL for (int v = 0; v < kVectors; ++v) {
    const int lanes = channels - v * kLanes;
    if (lanes <= 0) break;
    if (!kHasMaskedStores && HWY_LIKELY(lanes >= kLanes)) {
      add_column(v, [](const float* from) FL_INLINE_LAMBDA { return hn::LoadU(kF32, from); });
    } else {
      const auto mask = hn::FirstN(kF32, HWY_MIN(lanes, kLanes));
      add_column(v, [&](const float* from) FL_INLINE_LAMBDA {
        return kHasMaskedStores ? hn::MaskedLoad(mask, kF32, from) : hn::IfThenElseZero(mask, hn::LoadU(kF32, from));
      });
    }
  }
}

template <int kPixels, int kVectors>
HWY_INLINE void finish_in_registers(const Epilogue& epilogue, F32 (&sums)[kPixels][kVectors], int channel, int channels,
                                    const Destination& to, int pixels = kPixels) {
  clamp_tile(sums, epilogue.floats.clamp);
  if (epilogue.residual_channels > 0) {
    add_residual_tile(sums, to.residual + channel * sizeof(float), to.residual_pitch,
                      epilogue.residual_channels - channel, pixels);
    clamp_tile(sums, epilogue.floats.sum_clamp);
  }
  if (const float* slopes = epilogue.floats.slopes) {
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      const F32 slope = hn::LoadU(kF32, slopes + channel + v * kLanes);
      FL_UNROLL for (auto& pixel : sums) pixel[v] = math::prelu(pixel[v], slope);
    }
  }
  constexpr int kLast = kVectors - 1;
  const int last_lanes = channels - kLast * kLanes;
  const auto store = [&, pitch = to.pitch](const auto& store_last) FL_INLINE_LAMBDA {
    std::byte* output = to.output + channel * sizeof(float);
    FL_UNROLL for (int p = 0; p < kPixels; ++p, output += pitch) {
      if (p >= pixels) break;
      auto* values = reinterpret_cast<float*>(output);
      FL_UNROLL for (int v = 0; v < kLast; ++v) hn::StoreU(sums[p][v], kF32, values + v * kLanes);
      store_last(sums[p][kLast], values + kLast * kLanes);
    }
  };
  if constexpr (kHasMaskedStores) {
    const auto mask = hn::FirstN(kF32, last_lanes);
    store([&](F32 last, float* at) FL_INLINE_LAMBDA { hn::BlendedStore(last, mask, kF32, at); });
  } else if (HWY_LIKELY(last_lanes == kLanes)) {
    store([](F32 last, float* at) FL_INLINE_LAMBDA { hn::StoreU(last, kF32, at); });
  } else {
    store([&](F32 last, float* at) FL_INLINE_LAMBDA { hn::StoreN(last, kF32, at, last_lanes); });
  }
}

// Narrow pixels share a vector of bytes, so that the work on bytes is done once for up to four of them.
template <int kPixels, int kVectors, typename Packer>
HWY_INLINE void store_as_bytes(I32 (&values)[kPixels][kVectors], const Packer& pack, const uint8_t* table,
                               uint8_t* output, ptrdiff_t pitch, int channels) {
  constexpr int kSharing = HWY_MIN(kPixels & -kPixels, 4 / kVectors);
  U8 bytes[kPixels / kSharing];
  FL_UNROLL for (int p = 0; p < kPixels; p += kSharing) {
    I32 together[kSharing * kVectors];
    FL_UNROLL for (int i = 0; i < kSharing * kVectors; ++i) together[i] = values[p + i / kVectors][i % kVectors];
    bytes[p / kSharing] = pack(together);
  }
  if constexpr (HWY_TARGET == HWY_AVX3) {
    if (table != nullptr) {
      FL_UNROLL for (U8& group : bytes) group = look_up(table, group, true);
    }
  }
  if (kSharing > 1 && pitch == kVectors * kLanes && channels == pitch) {
    FL_UNROLL for (int p = 0; p < kPixels; p += kSharing) {
      store_packed<kSharing * kVectors>(bytes[p / kSharing], output + p * kVectors * kLanes, kSharing * channels);
    }
    return;
  }
  FL_UNROLL for (const U8& group : bytes) {
    FL_UNROLL for (int i = 0; i < kSharing; ++i, output += pitch) {
      const U32 own = hn::SlideDownLanes(kU32, hn::BitCast(kU32, group), i * kVectors * kLanes / 4);
      store_packed<kVectors>(hn::BitCast(kU8, own), output, channels);
    }
  }
}

template <typename Scaler, int kPixels, int kVectors>
HWY_INLINE void scale_tile(const Epilogue& epilogue, I32 (&sums)[kPixels][kVectors], int channel) {
  FL_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Scaler scale(epilogue, channel + v * kLanes);
    const I32 unwanted = hn::Set(kI32, kConvertsSlowly && Scaler::kSumOffset == 0 ? epilogue.sum_offset : 0);
    FL_UNROLL for (auto& pixel : sums) pixel[v] = scale(pixel[v] - unwanted);
  }
}

template <int kPixels, int kVectors>
HWY_INLINE void finish_in_registers(const Epilogue& epilogue, I32 (&sums)[kPixels][kVectors], int channel, int channels,
                                    const Destination& to) {
  const IntegerStages& stages = epilogue.integers;
  uint8_t* output = reinterpret_cast<uint8_t*>(to.output) + channel;
  scale_tile<ConvertingScaler>(epilogue, sums, channel);
  if (epilogue.residual_channels == 0) {
    return store_as_bytes(sums, BytePacker(stages), stages.table, output, to.pitch, channels);
  }
  const ResidualAdder add(stages.add);
  const I32 zero_point = hn::Set(kI32, stages.zero_point);
  const std::byte* residual = to.residual + channel;
  FL_UNROLL for (auto& pixel : sums) {
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      pixel[v] = add(clamp_integers(pixel[v] + zero_point, stages.clamp), residual + v * kLanes);
    }
    residual += to.residual_pitch;
  }
  store_as_bytes(sums, BytePacker(stages.add.zero_point, stages.add.clamp), nullptr, output, to.pitch, channels);
}

template <int kPixels, int kVectors>
HWY_INLINE void rescale_in_registers(const Epilogue& epilogue, I32 (&sums)[kPixels][kVectors], int channel,
                                     int channels, const Destination& to) {
  F32 values[kPixels][kVectors];
  const auto rescale = [&]<typename Column>(std::type_identity<Column>) FL_INLINE_LAMBDA {
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      if (to.inputs_step == 0) {
        const Column column(epilogue, channel + v * kLanes, *to.inputs);
        FL_UNROLL for (int p = 0; p < kPixels; ++p) values[p][v] = column(sums[p][v]);
      } else {
        FL_UNROLL for (int p = 0; p < kPixels; ++p) {
          values[p][v] = Column(epilogue, channel + v * kLanes, to.inputs[p])(sums[p][v]);
        }
      }
    }
  };
  if (kConvertsSlowly && epilogue.sum_offset != 0) {
    rescale(std::type_identity<Rescaler<true>>());
  } else {
    rescale(std::type_identity<Rescaler<>>());
  }
  finish_in_registers(epilogue, values, channel, channels, to);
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
  // A copy, so that the caller's destination can stay in registers.
  HWY_NAMESPACE::finish_block(epilogue, {block, kVectors * kLanes, pixels, channel, channels}, Destination(to));
}

// Finishes and stores the first `pixels` rows of a tile of F32 or I32 sums. They are for `channels` channels from
// `channel` on, which must reach into the last vector.
template <typename Sums, int kPixels, int kVectors>
HWY_INLINE void finish_tile(const Epilogue& epilogue, Sums (&sums)[kPixels][kVectors], int pixels, int channel,
                            int channels, const Destination& to) {
  if constexpr (std::is_same_v<Sums, F32>) {
    finish_in_registers(epilogue, sums, channel, channels, to, pixels);
  } else {
    const bool whole = pixels == kPixels && (kHasMaskedStores || channels == kVectors * kLanes);
    if (!whole || !epilogue.tiles_in_registers)
      return finish_through_memory(epilogue, sums, pixels, channel, channels, to);
    if (epilogue.rule == Epilogue::Rule::kHybrid) return rescale_in_registers(epilogue, sums, channel, channels, to);
    finish_in_registers(epilogue, sums, channel, channels, to);
  }
}

FL_SIMD_END

#endif
