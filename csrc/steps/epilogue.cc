#include "steps/epilogue.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/fixed_point.h"
#include "compute/simd/cpu.h"
#include "ir/hybrid.h"
#include "steps/stored_weights.h"

namespace fastlite::steps {
namespace {

using Rule = compute::Epilogue::Rule;

Rule choose_rule(const ir::Op& op, Rounding rounding) {
  if (op.output().type == DType::kInt32) return Rule::kExact;
  const bool wide = op.input().type == DType::kInt16;
  // LiteRT keeps these from XNNPACK, so its users get the reference's rounding under any resolver.
  const auto* transposed = op.as<ir::TransposeConv>();
  const bool leaves_gaps =
      transposed != nullptr && (transposed->y.stride > transposed->y.size || transposed->x.stride > transposed->x.size);
  if (rounding == Rounding::kXnnpack && !wide && !leaves_gaps && op.as<ir::BatchMatMul>() == nullptr)
    return Rule::kScale;
  if (op.as<ir::FullyConnected>() != nullptr && op.input(1).type != DType::kInt16) return Rule::kDouble;
  const ir::Tensor* bias = optional_bias(op);
  const bool narrow_bias = bias != nullptr && bias->type == DType::kInt32;
  const bool sums_in_32_bits = !wide || (narrow_bias && op.input(1).type != DType::kInt16);
  return sums_in_32_bits ? Rule::kFixedPoint : Rule::kWideFixedPoint;
}

// For each channel, the distances of its 8-bit weights from their zero point, summed on the side where that gives more.
// Inputs span 255 with their zero point among them, so a sum is at most 255 times that.
std::shared_ptr<const std::vector<int32_t>> weight_magnitudes(const ir::Op& op, size_t channels) {
  const ir::Tensor& weights = op.input(1);
  const bool interleaved = op.as<ir::DepthwiseConv>() != nullptr;
  const int lift = weights.type == DType::kInt8 ? 128 : 0;
  // Depthwise convolutions take signed weights to be symmetric.
  const int zero = interleaved && lift != 0 ? lift : lift + weights.zero_point();
  const std::string key = text("magnitudes ", interleaved, " ", channels, " ", lift, " ", zero);
  return weights.constant->derived<std::vector<int32_t>>(key, [&] {
    const Constant::Bytes bytes = weights.constant->bytes();
    const size_t depth = weights.elements() / channels;
    const size_t step = interleaved ? channels : 1;
    auto sums = std::make_shared<std::vector<int32_t>>(channels);
    for (size_t c = 0; c < channels; ++c) {
      const auto* first = reinterpret_cast<const uint8_t*>(bytes.get()) + (interleaved ? c : c * depth);
      int32_t above = 0, below = 0;
      for (size_t i = 0; i < depth; ++i) {
        above += std::max((first[i * step] ^ lift) - zero, 0);
        below += std::max(zero - (first[i * step] ^ lift), 0);
      }
      (*sums)[c] = std::max(above, below);
    }
    return sums;
  });
}

struct SumRange {
  double min = -0x1p31, max = 0x1p31;

  double largest() const { return std::min(std::max(-min, max), 0x1p31); }
};

// What each channel's sum of bytes can reach. Without `magnitudes`, all weights are taken to be extreme.
std::vector<SumRange> sum_ranges(const ir::Op& op, size_t channels, const std::vector<int32_t>* magnitudes) {
  const ir::Tensor* bias = optional_bias(op);
  std::vector<SumRange> ranges(channels);
  if (bias != nullptr && !(bias->constant && bias->type == DType::kInt32)) return ranges;
  const Constant::Bytes bytes = bias != nullptr ? bias->constant->bytes() : nullptr;
  const double extreme = 255.0 * static_cast<double>(op.input(1).elements()) / static_cast<double>(channels);
  for (size_t c = 0; c < channels; ++c) {
    const double start = bytes ? reinterpret_cast<const int32_t*>(bytes.get())[c] : 0;
    const double reach = 255 * (magnitudes != nullptr ? (*magnitudes)[c] : extreme);
    ranges[c] = {start - reach, start + reach};
  }
  return ranges;
}

// Whether the sums of a product of bytes stay under 2^30 once scaled. Nearly dead channels have scales far over 1.
bool scaled_sums_fit(const ir::Op& op, std::span<const float> scales) {
  if (std::ranges::all_of(scales, [](float scale) { return scale < 0.5F; })) return true;
  return std::ranges::equal(sum_ranges(op, scales.size(), nullptr), scales,
                            [](SumRange sums, float scale) { return sums.largest() * scale < 0x1p30; });
}

// A dead channel's bias dwarfs its products, so its rectified result never changes. A scale of zero gives that result,
// provided that the sums' bits are those of finite floats.
std::optional<float> constant_result(SumRange sums, float scale) {
  const auto result = [&](double sum) { return std::clamp(std::rint(static_cast<float>(sum) * scale), 0.0F, 255.0F); };
  const auto is_finite = [](double sum) {
    const auto bits =
        static_cast<uint32_t>(static_cast<int64_t>(sum)) + std::bit_cast<uint32_t>(compute::kRectifiedSumStart);
    return std::isfinite(std::bit_cast<float>(bits));
  };
  const bool constant = sums.largest() < 0x1p31 && sums.max - sums.min < 0x1p23 && is_finite(sums.min) &&
                        is_finite(sums.max) && result(sums.min) == result(sums.max);
  return constant ? std::optional(result(sums.min)) : std::nullopt;
}

// In LiteRT's builtin kernels.
bool has_asymmetric_inputs(const ir::Op& op) {
  const Quantization& weights = *op.input(1).quantization;
  if (const auto* product = op.as<ir::FullyConnected>())
    return product->asymmetric_inputs || (weights.block_size > 0 && !weights.shaped_blocks);
  if (const auto* product = op.as<ir::BatchMatMul>()) return product->asymmetric_inputs;
  return op.as<ir::Conv>() == nullptr ||
         std::ranges::any_of(weights.scales, [&](float scale) { return scale != weights.scale(); });
}

template <typename T>
T* allocate(std::vector<T>& values, size_t channels) {
  values.resize(channels + compute::kEpilogueSlack);
  return values.data();
}

}  // namespace

compute::QuantizedAdd quantized_add(const ir::Tensor& own, const ir::Tensor& residual, const ir::Tensor& sum,
                                    FloatRange clamp, bool subtracts) {
  const float own_scale = own.scale() / sum.scale();
  const float residual_scale = residual.scale() / sum.scale();
  // The larger factor gets 21 bits, which leaves room for the sum of two 9-bit products.
  const int shift = std::clamp(20 - std::ilogb(std::max({own_scale, residual_scale, 0x1p-20F})), 1, 30);
  const auto factor = [&](float scale) {
    return static_cast<int32_t>(std::lrint(std::min(std::ldexp(scale, shift), 0x1p21F)));
  };
  compute::QuantizedAdd add;
  add.own_factor = factor(own_scale);
  add.residual_factor = subtracts ? -factor(residual_scale) : factor(residual_scale);
  add.offset = (1 << (shift - 1)) - add.own_factor * own.zero_point() - add.residual_factor * residual.zero_point();
  add.shift = shift;
  add.zero_point = sum.zero_point();
  add.clamp = stored_range(clamp, sum);
  add.residual_is_signed = residual.type == DType::kInt8;
  return add;
}

Epilogue::Epilogue(const ir::Op& op, const Setup& setup, const Fusion& fusion)
    : channels_(op.output().shape.from_end(0)) {
  const ir::Tensor& output = op.output();
  epilogue_.output_size = static_cast<int>(element_size(output.type));
  if (fusion.residual != nullptr) epilogue_.residual_channels = fusion.residual->shape.from_end(0);
  if (output.type != DType::kFloat32) {
    set_requantization(op, setup.rounding);
    set_integer_stages(op, fusion);
  } else {
    set_float_stages(ir::clamp_of(op), fusion);
    if (element_bits(op.input(1).type) <= 8) set_hybrid_rescaling(op.input(1));
  }
  epilogue_.in_registers =
      epilogue_.tiles_in_registers &&
      (epilogue_.rule == Rule::kFloat || (epilogue_.rule == Rule::kScale && fusion.residual == nullptr));
}

void Epilogue::set_float_stages(FloatRange clamp, const Fusion& fusion) {
  slopes_ = fusion.slopes;
  epilogue_.floats = {clamp, fusion.sum_clamp, slopes_.empty() ? nullptr : allocate(slopes_, channels_)};
  epilogue_.tiles_in_registers = true;
}

void Epilogue::set_hybrid_rescaling(const ir::Tensor& weights) {
  epilogue_.rule = Rule::kHybrid;
  epilogue_.scales = allocate(scales_, channels_);
  epilogue_.bias = allocate(bias_, channels_);
  epilogue_.weight_sums = allocate(weight_sums_, channels_);
  for (size_t c = 0; c < channels_; ++c) scales_[c] = weights.quantization->scale(c);
}

void Epilogue::set_requantization(const ir::Op& op, Rounding rounding) {
  const Rule rule = epilogue_.rule = choose_rule(op, rounding);
  const Quantization& weights = *op.input(1).quantization;
  const float input_scale = op.input().scale();
  const float output_scale = op.output().scale();
  const auto factor = [&](size_t c) { return double{input_scale} * weights.scale(c) / double{output_scale}; };
  if (rule == Rule::kScale) {
    epilogue_.scales = allocate(scales_, channels_);
    for (size_t c = 0; c < channels_; ++c) scales_[c] = input_scale * weights.scale(c) / output_scale;
  } else if (rule == Rule::kDouble) {
    epilogue_.wide_scales = allocate(wide_scales_, channels_);
    for (size_t c = 0; c < channels_; ++c) wide_scales_[c] = factor(c);
  } else if (rule != Rule::kExact) {
    epilogue_.mantissas = allocate(mantissas_, channels_);
    epilogue_.shifts = allocate(shifts_, channels_);
    for (size_t c = 0; c < channels_; ++c) {
      const Multiplier multiplier = to_multiplier(factor(c));
      mantissas_[c] = multiplier.mantissa;
      shifts_[c] = multiplier.shift;
    }
  }
}

void Epilogue::set_integer_stages(const ir::Op& op, const Fusion& fusion) {
  const ir::Tensor& output = op.output();
  if (epilogue_.rule == Rule::kExact) return;
  compute::IntegerStages& stages = epilogue_.integers;
  stages.zero_point = output.zero_point();
  stages.clamp = stored_range(ir::clamp_of(op), output);
  stages.byte_permutes = compute::cpu().byte_permutes;
  table_ = fusion.table;
  if (table_) stages.table = table_->data();
  if (fusion.residual != nullptr) {
    FL_CHECK(is_8bit(output.type) && !table_ && epilogue_.residual_channels == static_cast<int>(channels_),
             "a quantized residual must have 8 bits, all of the output's channels and no table");
    stages.add = quantized_add(output, *fusion.residual, *fusion.sum, fusion.sum_clamp);
  }
  // In registers nothing guards against overflow.
  epilogue_.tiles_in_registers = epilogue_.rule == Rule::kScale && is_8bit(output.type) &&
                                 (!table_ || stages.byte_permutes) && scaled_sums_fit(op, {scales_.data(), channels_});
  if (compute::kConvertsSlowly && epilogue_.tiles_in_registers) set_bounds(op);
}

void Epilogue::set_bounds(const ir::Op& op) {
  // Beyond this depth, the epilogue takes too little of the time to be worth a pass over the weights.
  constexpr size_t kDeepestMeasured = 512;
  const ir::Tensor& weights = op.input(1);
  if (weights.constant && is_8bit(weights.type) && weights.elements() > 0 &&
      weights.elements() / channels_ <= kDeepestMeasured) {
    magnitudes_ = weight_magnitudes(op, channels_);
  }
  const std::vector<SumRange> ranges = sum_ranges(op, channels_, magnitudes_.get());
  const compute::IntegerStages& stages = epilogue_.integers;
  const bool rectifies = stages.clamp == compute::kDotByteRange && stages.zero_point == stages.clamp.min;
  if (rectifies) {
    epilogue_.rectifying_scales = allocate(rectifying_scales_, channels_);
    epilogue_.bias = allocate(bias_, channels_);
  }
  epilogue_.bounded_until = allocate(bounded_until_, channels_);
  for (auto until = static_cast<int32_t>(channels_), c = until - 1; c >= 0; --c) {
    const double largest = ranges[c].largest();
    const bool bounded = largest < compute::kBoundOfSums && largest * scales_[c] < compute::kBoundOfScaledSums;
    const std::optional<float> constant = rectifies && !bounded ? constant_result(ranges[c], scales_[c]) : std::nullopt;
    if (!bounded && !constant) until = c;
    bounded_until_[c] = until;
    if (!rectifies) continue;
    rectifying_scales_[c] = constant ? 0 : scales_[c];
    bias_[c] = constant.value_or(-compute::kRectifiedSumStart * scales_[c]);
  }
}

compute::DynamicRule dynamic_rule(const ir::Op& op, Rounding rounding) {
  if (rounding == Rounding::kXnnpack && ir::is_hybrid_for_xnnpack(op)) return compute::DynamicRule::kXnnpack;
  return has_asymmetric_inputs(op) ? compute::DynamicRule::kAsymmetric : compute::DynamicRule::kSymmetric;
}

}  // namespace fastlite::steps
