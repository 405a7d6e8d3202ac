#include "steps/depthwise/filter.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "base/error.h"
#include "compute/depthwise/packing.h"
#include "steps/image/image_step.h"
#include "steps/stored_weights.h"

namespace fastlite::steps {
namespace {

using Input = compute::Depthwise::Input;

const ir::Tensor* bias_of(const ir::Op& op) { return op.inputs.size() > 2 ? op.inputs[2] : nullptr; }

// Tiles run along rows, so a long column is worth laying flat.
bool is_long_column(const ir::Op& op) {
  const Window& x = op.as<ir::DepthwiseConv>()->x;
  return op.input().shape[2] == 1 && op.output().shape[2] == 1 && x.size == 1 && x.before == 0 &&
         op.output().shape[1] >= compute::kDepthwiseTile / 2;
}

compute::Depthwise describe(const ir::Op& op, int32_t weights_zero_point) {
  const ir::DepthwiseConv& attributes = *op.as<ir::DepthwiseConv>();
  const DType type = op.input().type;
  compute::Depthwise depthwise{.y = sliding_along(1, attributes.y, op),
                               .x = sliding_along(2, attributes.x, op),
                               .channels = op.output().shape[3]};
  if (is_long_column(op)) std::swap(depthwise.y, depthwise.x);
  if (op.input(1).type == DType::kFloat32) return depthwise;
  depthwise.input = type == DType::kInt16 ? Input::kInt16 : Input::kBytes;
  if (is_8bit(type) && (type == DType::kUInt8) != (compute::kDotByteLift != 0)) depthwise.flip = 0x80;
  if (op.input(1).type == DType::kUInt8) {
    depthwise.parts = std::max(divide_up(255 - weights_zero_point, 127), divide_up(weights_zero_point, 128));
  }
  return depthwise;
}

}  // namespace

struct DepthwiseFilter::Packed {
  Buffer blocks;
  std::vector<int32_t> hybrid_weight_sums;
  std::vector<float> hybrid_bias;
};

DepthwiseFilter::DepthwiseFilter(const ir::Op& op, const Setup& setup, const Fusion& fusion)
    : lies_flat_(is_long_column(op)),
      hybrid_(op.input().type == DType::kFloat32 && op.input(1).type != DType::kFloat32),
      weights_type_(op.input(1).type),
      // As in LiteRT, signed weights are taken to be symmetric.
      weights_zero_point_(weights_type_ == DType::kUInt8 ? op.input(1).zero_point() : 0),
      input_zero_point_(op.input().zero_point()),
      epilogue_(op, op.as<ir::DepthwiseConv>()->clamp, setup, fusion),
      plan_(describe(op, weights_zero_point_), epilogue_.get()) {
  const ir::Tensor* bias = bias_of(op);
  if (!op.input(1).constant || (bias != nullptr && !bias->constant)) return;
  packed_ = packed<Packed>(op, 1, text("depthwise ", lies_flat_, plan_.depthwise.swept, plan_.depthwise.period), [&] {
    const Constant::Bytes weights = op.input(1).constant->bytes();
    const Constant::Bytes bias_bytes = bias != nullptr ? bias->constant->bytes() : nullptr;
    auto made = std::make_shared<Packed>();
    made->blocks = Buffer(compute::packed_depthwise_bytes(plan_.depthwise));
    pack(weights.get(), bias_bytes.get(), made->blocks.data());
    if (hybrid_) {
      made->hybrid_weight_sums.resize(plan_.depthwise.channels);
      made->hybrid_bias.resize(plan_.depthwise.channels);
      fill_hybrid_terms(weights.get(), bias_bytes.get(), made->hybrid_weight_sums, made->hybrid_bias);
    }
    return made;
  });
  if (hybrid_) {
    std::ranges::copy(packed_->hybrid_weight_sums, epilogue_.hybrid_weight_sums().begin());
    std::ranges::copy(packed_->hybrid_bias, epilogue_.hybrid_bias().begin());
  }
}

int DepthwiseFilter::weight(const void* weights, size_t tap, int channel) const {
  const size_t index = tap * plan_.depthwise.channels + channel;
  if (weights_type_ == DType::kUInt8) return static_cast<const uint8_t*>(weights)[index] - weights_zero_point_;
  if (weights_type_ == DType::kInt8) return static_cast<const int8_t*>(weights)[index];
  int8_t unpacked = 0;
  read_weights(weights_type_, static_cast<const std::byte*>(weights), {static_cast<int64_t>(index), 1}, &unpacked);
  return unpacked;
}

void DepthwiseFilter::pack(const void* weights, const void* bias, std::byte* to) const {
  const auto integer = [&](size_t tap, int channel) { return weight(weights, tap, channel); };
  if (plan_.depthwise.input == Input::kFloat) {
    compute::pack_float_depthwise(plan_.depthwise, static_cast<const float*>(weights), static_cast<const float*>(bias),
                                  to);
  } else if (plan_.depthwise.input == Input::kInt16) {
    compute::pack_int16_depthwise(plan_.depthwise, integer, static_cast<const int64_t*>(bias), to);
  } else if (hybrid_) {
    compute::pack_byte_depthwise(plan_.depthwise, integer, nullptr, 0, to);
  } else {
    const auto zero_point = static_cast<compute::DotByte>(input_zero_point_ ^ plan_.depthwise.flip);
    compute::pack_byte_depthwise(plan_.depthwise, integer, static_cast<const int32_t*>(bias), zero_point, to);
  }
}

void DepthwiseFilter::fill_hybrid_terms(const void* weights, const void* bias, std::span<int32_t> sums,
                                        std::span<float> floats) const {
  const size_t taps = static_cast<size_t>(plan_.depthwise.y.size) * plan_.depthwise.x.size;
  for (int channel = 0; channel < plan_.depthwise.channels; ++channel) {
    sums[channel] = 0;
    for (size_t tap = 0; tap < taps; ++tap) sums[channel] += weight(weights, tap, channel);
    floats[channel] = bias != nullptr ? static_cast<const float*>(bias)[channel] : 0;
  }
}

size_t DepthwiseFilter::run_time_weights_bytes() const {
  return has_constant_weights() ? 0 : compute::packed_depthwise_bytes(plan_.depthwise);
}

const std::byte* DepthwiseFilter::pack_run_time_weights(const ir::Arguments& arguments, std::byte* to) {
  const void* bias = arguments.inputs.size() > 2 ? arguments.inputs[2] : nullptr;
  pack(arguments.inputs[1], bias, to);
  if (hybrid_) fill_hybrid_terms(arguments.inputs[1], bias, epilogue_.hybrid_weight_sums(), epilogue_.hybrid_bias());
  return to;
}

compute::DepthwiseRegion DepthwiseFilter::region_of_lines(Span lines) const {
  if (is_sequence()) return {{0, 1}, lines, {0, plan_.depthwise.channels}};
  return {lines, {0, plan_.depthwise.x.outputs}, {0, plan_.depthwise.channels}};
}

compute::DepthwiseRegion DepthwiseFilter::region_of_rows(Span rows) const {
  if (lies_flat_) return region_of_lines(rows);
  return {rows, {0, plan_.depthwise.x.outputs}, {0, plan_.depthwise.channels}};
}

compute::DepthwiseOperands DepthwiseFilter::operands(const ir::Arguments& arguments) const {
  return {.input = arguments.input<std::byte>(),
          .weights = packed_ ? packed_->blocks.data() : nullptr,
          .padding = static_cast<uint8_t>(input_zero_point_),
          .epilogue = &epilogue_.get(),
          .to = epilogue_.destination(arguments),
          .scratch = arguments.scratch};
}

}  // namespace fastlite::steps
