#include "compute/epilogue/epilogue.h"

#include <algorithm>

#include "base/fixed_functions.h"

#define HWY_TARGET_INCLUDE "compute/epilogue/epilogue.cc"
#include "compute/simd/foreach_target.h"

#include "compute/epilogue/epilogue-inl.h"

// Each pass walks a block one column of vectors at a time, so that a column's constants stay in registers.
FL_SIMD_BEGIN
namespace {

using Rule = Epilogue::Rule;

// The block and the destination are copies, which the stores cannot change.
void run_float_stages(const Epilogue& epilogue, int residual_channels, const SumBlock block, const Destination to) {
  const FloatStages stages = epilogue.floats;
  const bool rescales = epilogue.rule == Rule::kHybrid;
  for (int done = 0; done < block.channels; done += kLanes) {
    const int channel = block.channel + done;
    const F32 slope = stages.slopes != nullptr ? hn::LoadU(kF32, stages.slopes + channel) : hn::Zero(kF32);
    const int residual_lanes = std::clamp(residual_channels - channel, 0, kLanes);
    const auto residual_mask = hn::FirstN(kF32, residual_lanes);
    for (int pixel = 0; pixel < block.pixels; ++pixel) {
      const Destination at = to.from_pixel(pixel);
      F32 value = hn::LoadU(kF32, static_cast<const float*>(block.sums) + pixel * block.stride + done);
      if (rescales) value = Rescaler(epilogue, channel, *at.inputs)(hn::BitCast(kI32, value));
      value = math::clamp(value, stages.clamp.min, stages.clamp.max);
      if (residual_channels > 0) {
        if (residual_lanes > 0) {
          value +=
              hn::IfThenElseZero(residual_mask, hn::LoadU(kF32, reinterpret_cast<const float*>(at.residual) + channel));
        }
        value = math::clamp(value, stages.sum_clamp.min, stages.sum_clamp.max);
      }
      if (stages.slopes != nullptr) value = math::prelu(value, slope);
      store_first(value, kF32, reinterpret_cast<float*>(at.output) + channel, block.channels - done);
    }
  }
}

// Narrow pixels are regrouped into whole vectors where they can be.
void finish_floats(const Epilogue& epilogue, const SumBlock& block, const Destination& to) {
  if (block.channels % kLanes == 0 || block.stride != block.channels ||
      !treats_as_one_pixel(epilogue, block.channels, to)) {
    return run_float_stages(epilogue, epilogue.residual_channels, block, to);
  }
  const bool adds = epilogue.residual_channels > 0;
  const int count = block.pixels * block.channels;
  const int whole = count / kLanes;
  const Destination vectors{to.output, kVectorBytes, to.residual, kVectorBytes};
  if (whole > 0) run_float_stages(epilogue, adds ? kLanes : 0, {block.sums, kLanes, whole, 0, kLanes}, vectors);
  if (count % kLanes == 0) return;
  run_float_stages(epilogue, adds ? kLanes : 0,
                   {static_cast<float*>(block.sums) + whole * kLanes, 0, 1, 0, count % kLanes},
                   vectors.from_pixel(whole));
}

// Past this, every result is clamped anyway.
constexpr float kFarOutOfRange = 0x1p30F;

HWY_INLINE int32_t round_product(double sum, double scale) {
  // The limits also keep the product and the addition from being fused.
  const double product = std::min<double>(std::max<double>(sum * scale, -kFarOutOfRange), kFarOutOfRange);
  return static_cast<int32_t>(product + __builtin_copysign(0.49999999999999994, product));
}

// The scalers are built for one column, and turn the sums at an address into values without a zero point.
struct FloatScaler {
  F32 scale;
  I32 offset;
  HWY_INLINE FloatScaler(const Epilogue& epilogue, int channel)
      : scale(hn::LoadU(kF32, epilogue.scales + channel)), offset(hn::Set(kI32, epilogue.sum_offset)) {}
  HWY_INLINE I32 operator()(const int32_t* sums) const {
    const F32 product = hn::ConvertTo(kF32, hn::LoadU(kI32, sums) - offset) * scale;
    return nearest_integer(math::clamp(product, -kFarOutOfRange, kFarOutOfRange));
  }
};

struct FixedPointScaler {
  VectorMultiplier multiplier;
  HWY_INLINE FixedPointScaler(const Epilogue& epilogue, int channel)
      : multiplier(hn::LoadU(kI32, epilogue.mantissas + channel), hn::LoadU(kI32, epilogue.shifts + channel)) {}
  HWY_INLINE I32 operator()(const int32_t* sums) const { return multiplier(hn::LoadU(kI32, sums)); }
};

struct DoubleScaler {
  const double* scales;
  HWY_INLINE DoubleScaler(const Epilogue& epilogue, int channel) : scales(epilogue.wide_scales + channel) {}
  HWY_INLINE I32 operator()(const int32_t* sums) const {
    HWY_ALIGN int32_t values[kLanes];
    _Pragma("GCC unroll 1") for (int i = 0; i < kLanes; ++i) values[i] = round_product(sums[i], scales[i]);
    return hn::Load(kI32, values);
  }
};

struct IdentityScaler {
  HWY_INLINE IdentityScaler(const Epilogue& /*epilogue*/, int /*channel*/) {}
  HWY_INLINE I32 operator()(const int32_t* sums) const { return hn::LoadU(kI32, sums); }
};

template <typename T>
HWY_INLINE void store_truncated(I32 value, std::byte* pixel, int channel, int count) {
  store_first(hn::TruncateTo(Narrow<T>(), hn::BitCast(kU32, value)), Narrow<T>(), reinterpret_cast<T*>(pixel) + channel,
              count);
}

HWY_INLINE I32 add_residual(const QuantizedAdd& add, I32 own, const std::byte* residual) {
  return clamp_integers(ResidualAdder(add)(own, residual) + hn::Set(kI32, add.zero_point), add.clamp);
}

template <typename Scaler>
void requantize(const Epilogue& epilogue, const SumBlock block, const Destination to) {
  const int32_t zero_point = epilogue.integers.zero_point;
  const IntegerRange range{epilogue.integers.clamp.min - zero_point, epilogue.integers.clamp.max - zero_point};
  const int output_size = epilogue.output_size;
  const bool adds = epilogue.residual_channels > 0;
  const QuantizedAdd add = epilogue.integers.add;
  for (int done = 0; done < block.channels; done += kLanes) {
    const int channel = block.channel + done;
    const int count = block.channels - done;
    const Scaler scaler(epilogue, channel);
    for (int pixel = 0; pixel < block.pixels; ++pixel) {
      const Destination at = to.from_pixel(pixel);
      I32 value = scaler(static_cast<const int32_t*>(block.sums) + pixel * block.stride + done);
      value = clamp_integers(value, range) + hn::Set(kI32, zero_point);
      if (adds) value = add_residual(add, value, at.residual + channel);
      if (output_size == 1) {
        store_truncated<uint8_t>(value, at.output, channel, count);
      } else if (output_size == 2) {
        store_truncated<uint16_t>(value, at.output, channel, count);
      } else {
        store_first(value, kI32, reinterpret_cast<int32_t*>(at.output) + channel, count);
      }
    }
  }
}

void requantize(const Epilogue& epilogue, const SumBlock& block, const Destination& to) {
  if (epilogue.rule == Rule::kScale) return requantize<FloatScaler>(epilogue, block, to);
  if (epilogue.rule == Rule::kFixedPoint) return requantize<FixedPointScaler>(epilogue, block, to);
  if (epilogue.rule == Rule::kDouble) return requantize<DoubleScaler>(epilogue, block, to);
  requantize<IdentityScaler>(epilogue, block, to);
}

// Looks up the bytes that lie at the start of each pixel's sums.
void look_up_block(const IntegerStages& stages, const SumBlock& block, const Destination& to) {
  for (int pixel = 0; pixel < block.pixels; ++pixel) {
    const auto* bytes = static_cast<const uint8_t*>(block.sums) + pixel * block.stride * 4;
    auto* output = reinterpret_cast<uint8_t*>(to.from_pixel(pixel).output) + block.channel;
    for (int done = 0; done < block.channels; done += kVectorBytes) {
      const U8 found = look_up(stages.table, hn::LoadU(kU8, bytes + done), stages.byte_permutes);
      store_first(found, kU8, output + done, block.channels - done);
    }
  }
}

void finish_integers(const Epilogue& epilogue, const SumBlock& block, const Destination& to) {
  if (epilogue.integers.table == nullptr) return requantize(epilogue, block, to);
  // Each pixel's bytes go back to the start of its own sums.
  requantize(epilogue, block, {static_cast<std::byte*>(block.sums) - block.channel, block.stride * 4});
  look_up_block(epilogue.integers, block, to);
}

// Narrows one pixel's 64-bit sums to values without a zero point.
void scale_wide_sums(const Epilogue& epilogue, const int64_t* sums, int channel, int count, int32_t* values) {
  if (epilogue.rule == Rule::kWideFixedPoint) {
    for (int i = 0; i < count; ++i) {
      values[i] = apply_wide_multiplier(sums[i], {epilogue.mantissas[channel + i], epilogue.shifts[channel + i]});
    }
  } else if (epilogue.rule == Rule::kDouble) {
    for (int i = 0; i < count; ++i) values[i] = round_product(sums[i], epilogue.wide_scales[channel + i]);
  } else {
    for (int i = 0; i < count; ++i) values[i] = static_cast<int32_t>(sums[i]);
  }
}

}  // namespace

void finish_block(const Epilogue& epilogue, const SumBlock& block, const Destination& to) {
  if (epilogue.rule == Rule::kFloat || epilogue.rule == Rule::kHybrid) {
    finish_floats(epilogue, block, to);
  } else {
    finish_integers(epilogue, block, to);
  }
}

void finish_wide_block(const Epilogue& epilogue, const SumBlock& block, const Destination& to) {
  constexpr int kPixels = 8;
  constexpr int kChannels = 64;
  const bool scaled = epilogue.rule == Rule::kWideFixedPoint || epilogue.rule == Rule::kDouble;
  HWY_ALIGN int32_t values[kPixels][kChannels]{};
  for (int first = 0; first < block.pixels; first += kPixels) {
    for (int done = 0; done < block.channels; done += kChannels) {
      const SumBlock part{values, kChannels, std::min(block.pixels - first, kPixels), block.channel + done,
                          std::min(block.channels - done, kChannels)};
      for (int pixel = 0; pixel < part.pixels; ++pixel) {
        const int64_t* sums = static_cast<const int64_t*>(block.sums) + (first + pixel) * block.stride + done;
        scale_wide_sums(epilogue, sums, part.channel, part.channels, values[pixel]);
      }
      if (scaled) {
        requantize<IdentityScaler>(epilogue, part, to.from_pixel(first));
      } else {
        requantize(epilogue, part, to.from_pixel(first));
      }
    }
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void finish_block(const Epilogue& epilogue, const SumBlock& block, const Destination& to) {
  FL_DISPATCH(finish_block)(epilogue, block, to);
}

void finish_wide_block(const Epilogue& epilogue, const SumBlock& block, const Destination& to) {
  FL_DISPATCH(finish_wide_block)(epilogue, block, to);
}

}  // namespace fastlite::compute
#endif
