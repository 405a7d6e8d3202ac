#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/ranges.h"
#include "compute/conversion/dynamic_quantization.h"

// What turns the sums of a product into stored values, as data. Arrays have an entry for each channel, and may be read
// kEpilogueSlack entries past the last. epilogue-inl.h applies it, and steps/epilogue.h makes it.
namespace fastlite::compute {

inline constexpr int kEpilogueSlack = 64;
inline constexpr IntegerRange kDotByteRange{kDotByteLift - 128, kDotByteLift + 127};

// 64-bit ARM cores convert between integers and floats at a quarter of the rate at which they add. Under kScale they
// avoid it for bounded sums: those under kBoundOfSums, whose scaled values are under kBoundOfScaledSums.
#ifdef __aarch64__
inline constexpr bool kConvertsSlowly = true;
#else
inline constexpr bool kConvertsSlowly = false;
#endif
inline constexpr float kBoundOfSums = 0x1p22F;
inline constexpr float kBoundOfScaledSums = 32000;
inline constexpr float kRectifiedSumStart = 0x1p23F;
inline constexpr float kMiddleOfIntegers = 0x1.8p23F;

// A float result is clamped, added to the residual, clamped again, and multiplied by its slope if it is negative.
// Longer activations are quicker in a pass of their own, where every vector is full.
struct FloatStages {
  FloatRange clamp;
  FloatRange sum_clamp;
  const float* slopes = nullptr;
};

// The stored sum of two 8-bit values is `((own * own_factor + residual * residual_factor + offset) >> shift)` plus the
// zero point, clamped.
struct QuantizedAdd {
  int32_t own_factor = 0;
  int32_t residual_factor = 0;
  int32_t offset = 0;
  int shift = 0;
  int32_t zero_point = 0;
  IntegerRange clamp;
  bool residual_is_signed = false;
};

// An integer result is scaled, moved to its zero point, clamped, and then looked up or added to the residual.
struct IntegerStages {
  int32_t zero_point = 0;
  IntegerRange clamp;
  const uint8_t* table = nullptr;
  bool byte_permutes = false;  // of cpu(), at hand for the table
  QuantizedAdd add;
};

struct Epilogue {
  // Except under kHybrid, the sums already hold the bias.
  enum class Rule : uint8_t {
    kFloat,           // float sums
    kHybrid,          // (sum - input zero point * weight sum) * input scale * scale + bias, then as a float
    kScale,           // float(sum) * scale, with ties to even
    kFixedPoint,      // apply_multiplier of base/fixed_point.h
    kWideFixedPoint,  // for 64-bit sums: the mantissa cut to 16 bits, and one rounding with ties up
    kDouble,          // double(sum) * wide scale, with ties away from zero
    kExact,           // the sum itself
  } rule = Rule::kFloat;
  int output_size = 4;        // bytes in a stored value
  int residual_channels = 0;  // 0 for no residual
  // Whether finish_tile has a way that does not leave the registers.
  bool tiles_in_registers = false;
  // That, and there is neither a hybrid rescaling nor a quantized residual.
  bool in_registers = false;

  const float* scales = nullptr;
  // Where kConvertsSlowly: for each channel, the first from it on whose sums are not bounded.
  const int32_t* bounded_until = nullptr;
  // There too, for DotBytes whose lowest value is zero and whose highest is unclamped. A result is `bias` plus this
  // times the float whose bits the sum has become.
  const float* rectifying_scales = nullptr;
  int32_t sum_offset = 0;  // see offset_sums
  const double* wide_scales = nullptr;
  const int32_t* mantissas = nullptr;
  const int32_t* shifts = nullptr;
  const int32_t* weight_sums = nullptr;  // kHybrid
  const float* bias = nullptr;           // kHybrid, or with rectifying_scales

  FloatStages floats;
  IntegerStages integers;

  // A product of `depth` bytes that calls this must add the result to its sums, and in return has the bounded ones
  // finished quicker.
  int32_t offset_sums(int64_t depth) {
    if (kConvertsSlowly && rule == Rule::kHybrid && static_cast<float>(depth) * 128 * 128 < kBoundOfSums) {
      return sum_offset = std::bit_cast<int32_t>(kMiddleOfIntegers);
    }
    if (bounded_until == nullptr || residual_channels > 0) return 0;
    return sum_offset = std::bit_cast<int32_t>(rectifying_scales != nullptr ? kRectifiedSumStart : kMiddleOfIntegers);
  }
};

// Where the results of some consecutive pixels go. Pointers are to channel 0, and pitches are in bytes.
struct Destination {
  std::byte* output = nullptr;
  ptrdiff_t pitch = 0;
  const std::byte* residual = nullptr;  // may be the output itself
  ptrdiff_t residual_pitch = 0;
  // kHybrid: how the input was quantized. The step is 1 if it was for each pixel, and 0 if all share one.
  const DynamicQuantization* inputs = nullptr;
  ptrdiff_t inputs_step = 0;

  Destination from_pixel(ptrdiff_t pixel) const {
    return {output + pixel * pitch,       pitch,      residual + pixel * residual_pitch, residual_pitch,
            inputs + pixel * inputs_step, inputs_step};
  }
  // For every `step`th pixel.
  Destination at_every(ptrdiff_t step) const {
    return {output, pitch * step, residual, residual_pitch * step, inputs, inputs_step * step};
  }
};

// Whether float pixels of that many channels lie densely, and all channels are treated alike.
inline bool treats_as_one_pixel(const Epilogue& epilogue, int channels, const Destination& to) {
  const ptrdiff_t bytes = channels * ptrdiff_t{4};
  return to.pitch == bytes && epilogue.rule == Epilogue::Rule::kFloat && epilogue.floats.slopes == nullptr &&
         (epilogue.residual_channels == 0 || (epilogue.residual_channels == channels && to.residual_pitch == bytes));
}

// Sums in memory, for channels [channel, channel + channels). A whole vector may be read at any of them.
struct SumBlock {
  void* sums = nullptr;  // used as scratch
  ptrdiff_t stride = 0;  // elements from one pixel to the next
  int pixels = 0;
  int channel = 0;
  int channels = 0;
};

// For float sums under kFloat, and int32 sums otherwise.
void finish_block(const Epilogue& epilogue, const SumBlock& block, const Destination& to);
// For int64 sums, which have no table and no residual, and are stored as int8, int16 or int32.
void finish_wide_block(const Epilogue& epilogue, const SumBlock& block, const Destination& to);

}  // namespace fastlite::compute
