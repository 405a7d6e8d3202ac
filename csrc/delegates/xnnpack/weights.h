#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "delegates/xnnpack/program.h"
#include "steps/stored_weights.h"

// What convolutions and fully connected layers share: their four kinds of arithmetic, and packed weights.
namespace fastlite::xnnpack {

using steps::optional_bias;

enum class Numerics : uint8_t { kFloat, kHybrid, kInt8, kUInt8 };
Numerics numerics(const ir::Op& op);

// For an op on {input, weights, bias}; `channel_axis` is the weights' axis of outputs.
std::string decline_product(const ir::Op& op, int channel_axis, const FloatRange& clamp);

struct Packing {
  Key layout;  // whatever decides the packed form, beyond the tensors
  uint32_t flags = 0;
  // XNNPACK packs depthwise and transposed filters anew before it asks its cache, so their source must stay.
  bool rereads_source = false;
};

// Creates an operator whose packed weights are shared with other plans and clones.
using CreatePacked = FunctionRef<xnn_status(const void* weights, xnn_weights_cache_t cache, xnn_operator_t* result)>;
Operator create_packed(const ir::Op& op, const Packing& packing, CreatePacked function);

// One for each output channel.
std::vector<float> channel_scales(const ir::Op& op);

// The xnn_create_* functions of one operator. They differ only between the geometry and the flags.
template <typename Float, typename Hybrid, typename Int8, typename UInt8>
struct Creators {
  Float for_float;
  Hybrid for_hybrid;
  Int8 for_int8;
  UInt8 for_uint8;
};
template <typename... Functions>
Creators(Functions...) -> Creators<Functions...>;

template <typename Functions, typename... Geometry>
Operator create_product(const ir::Op& op, const FloatRange& clamp, const Packing& packing, const Functions& creators,
                        Geometry... geometry) {
  const ir::Tensor& input = op.input();
  const ir::Tensor& output = op.output();
  const Constant::Bytes bias_bytes = optional_bias(op) != nullptr ? optional_bias(op)->constant->bytes() : nullptr;
  const auto* float_bias = reinterpret_cast<const float*>(bias_bytes.get());
  const auto* integer_bias = reinterpret_cast<const int32_t*>(bias_bytes.get());
  const std::vector<float> scales = channel_scales(op);

  return create_packed(op, packing, [&](const void* weights, xnn_weights_cache_t cache, xnn_operator_t* result) {
    const auto call = [&](const auto& function, auto... arguments) {
      return function(geometry..., arguments..., packing.flags, nullptr, cache, result);
    };
    const auto* signed_weights = static_cast<const int8_t*>(weights);
    if (numerics(op) == Numerics::kFloat) {
      return call(creators.for_float, static_cast<const float*>(weights), float_bias, clamp.min, clamp.max);
    }
    if (numerics(op) == Numerics::kHybrid) {
      return call(creators.for_hybrid, scales.data(), signed_weights, float_bias, clamp.min, clamp.max);
    }
    const IntegerRange range = stored_range(clamp, output);
    if (numerics(op) == Numerics::kInt8) {
      return call(creators.for_int8, input.zero_point(), input.scale(), scales.data(), signed_weights, integer_bias,
                  output.zero_point(), output.scale(), range.min, range.max);
    }
    return call(creators.for_uint8, input.zero_point(), input.scale(), op.input(1).zero_point(), scales[0],
                static_cast<const uint8_t*>(weights), integer_bias, output.zero_point(), output.scale(), range.min,
                range.max);
  });
}

// A hybrid operator's input in int8, with a scale and a zero point for each row.
struct QuantizedRows {
  Place values;
  Place parameters;
};
QuantizedRows emit_quantize_rows(const ir::Tensor& input, size_t rows, Program& program);

}  // namespace fastlite::xnnpack
