#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <utility>
#include <vector>

#include "compute/conversion/convert.h"
#include "ir/rearranged.h"
#include "steps/general/decoder.h"
#include "steps/general/general.h"
#include "steps/inner_step.h"

namespace fastlite::steps {

struct SumBound {
  double largest = 0;  // of any channel's positive weights, or its negative ones
};

namespace {

using enum DType;

// The fast steps multiply bytes, which lie within this of their zero points, and sum the products in 32 bits.
constexpr int64_t kByteRange = 255;
constexpr int64_t kLargestSum = std::numeric_limits<int32_t>::max();
constexpr int kLongestBlock = 1 << 15;

bool is_hybrid(const ir::Op& op) { return is_one_of(op.input().type, kFloat32, kFloat16); }

int64_t depth_of(const ir::Op& op) {
  const Shape& weights = op.input(1).shape;
  if (const auto* product = op.as<ir::BatchMatMul>()) return weights.from_end(product->transpose_b ? 0 : 1);
  return op.as<ir::DepthwiseConv>() != nullptr ? weights.elements(1, 3) : weights.elements(1, weights.rank());
}

// For weights whose channels lie one after another.
SumBound measure(const ir::Tensor& weights, int64_t depth) {
  const Decoder decoder(weights, Decoder::Unit::kSteps);
  const Constant::Bytes stored = weights.constant->bytes();
  std::vector<float> channel(depth);
  SumBound bound;
  for (int64_t first = 0; first < weights.elements(); first += depth) {
    decoder.read(stored.get(), {first, depth}, channel.data());
    int64_t total = 0;
    int64_t magnitude = 0;
    for (const float weight : channel) {
      total += static_cast<int>(weight);
      magnitude += std::abs(static_cast<int>(weight));
    }
    bound.largest = std::max(bound.largest, static_cast<double>(magnitude + std::abs(total)) / 2);
  }
  return bound;
}

bool may_wrap(const ir::Op& op, const ir::Tensor& weights, std::shared_ptr<const SumBound>& bound) {
  const int64_t depth = depth_of(op);
  if (depth <= kLongestBlock) return false;
  const auto* product = op.as<ir::BatchMatMul>();
  const bool channels_last = op.as<ir::DepthwiseConv>() != nullptr || (product != nullptr && !product->transpose_b);
  if (!weights.constant || weights.type == kInt16 || channels_last) return true;
  // Most deep layers are far from the worst case, and their weights prove it.
  bound = weights.constant->derived<SumBound>(ir::weights_key(op),
                                              [&] { return std::make_shared<SumBound>(measure(weights, depth)); });
  // A sixteenth is left for the bias.
  return bound->largest * kByteRange > kLargestSum * (15.0 / 16);
}

bool has_fast_format(const ir::Op& op, const ir::Tensor& weights) {
  const Quantization& quantization = *weights.quantization;
  if (weights.type == kUInt4 || (weights.type == kInt16 && op.input().type != kInt16)) return false;
  if (op.as<ir::BatchMatMul>() != nullptr && (!is_one_of(op.input(1).type, kInt8, kInt16))) return false;
  if (!is_hybrid(op)) {
    return quantization.block_size == 0 && (weights.type != kUInt8 || op.input().type != kInt16) &&
           std::ranges::all_of(quantization.zero_points, [&](int32_t point) { return point == weights.zero_point(); });
  }
  if (weights.type == kUInt8 || has_zero_points(quantization)) return false;
  return quantization.block_size == 0 ||
         (op.as<ir::FullyConnected>() != nullptr && weights.constant && quantization.block_size <= kLongestBlock);
}

// The same real values as signed integers around zero, in blocks that the fast steps can sum.
struct SignedWeights {
  DType type = kInt8;
  float factor = 1;  // 2 where zero points lie halfway between integers
};

std::optional<SignedWeights> signed_form(const ir::Tensor& weights) {
  if (!weights.constant || element_bits(weights.type) > 8) return std::nullopt;
  const std::vector<float> zero_points = weights.quantization->real_zero_points();
  const float factor = weights.quantization->zero_point_fractions.empty() ? 1 : 2;
  if (std::ranges::any_of(zero_points, [&](float point) { return std::fmod(point * factor, 1.0F) != 0; })) return {};
  const auto levels = static_cast<float>(1 << element_bits(weights.type));
  const float lowest = is_one_of(weights.type, kUInt4, kUInt8) ? 0 : -levels / 2;
  const auto [least, most] = std::ranges::minmax(zero_points);
  for (const DType type : {kInt2, kInt4, kInt8}) {
    const auto limit = static_cast<float>(1 << (element_bits(type) - 1));
    if ((lowest - most) * factor >= -limit && (lowest + levels - 1 - least) * factor < limit) return {{type, factor}};
  }
  return std::nullopt;
}

std::shared_ptr<const Constant> recode(const ir::Op& op, const ir::Tensor& weights, SignedWeights form) {
  if (form.type == weights.type && !has_zero_points(*weights.quantization)) return weights.constant;
  const auto rewrite = [decoder = Decoder(weights, Decoder::Unit::kSteps), count = weights.elements(), form](
                           std::span<const std::byte* const> sources, std::byte* result) {
    constexpr int64_t kChunk = 1024;
    std::array<float, kChunk> steps;
    std::array<int8_t, kChunk> bytes;
    for (int64_t first = 0; first < count; first += kChunk) {
      const int64_t length = std::min(kChunk, count - first);
      decoder.read(sources[0], {first, length}, steps.data());
      auto* const to = reinterpret_cast<int8_t*>(result) + first * element_bits(form.type) / 8;
      int8_t* const values = form.type == kInt8 ? to : bytes.data();
      for (int64_t i = 0; i < length; ++i) values[i] = static_cast<int8_t>(steps[i] * form.factor);
      if (form.type != kInt8) compute::pack_bits(form.type, values, reinterpret_cast<uint8_t*>(to), length);
    }
  };
  const ir::Tensor* const source = &weights;
  return ir::rearranged({&source, 1}, ir::weights_key(op), byte_size(form.type, weights.shape), rewrite);
}

Quantization short_blocks(const ir::Tensor& weights, float factor) {
  const Quantization& stored = *weights.quantization;
  const int whole = stored.block_size > 0 ? stored.block_size : weights.shape[1];
  Quantization result;
  result.shaped_blocks = stored.shaped_blocks;
  result.block_size = std::min(whole, kLongestBlock);
  while (whole % result.block_size != 0) --result.block_size;
  std::vector<float> scales;
  for (int64_t first = 0; first < weights.elements(); first += result.block_size) {
    scales.push_back(stored.scale(first / whole) / factor);
  }
  result.zero_points = std::vector<int32_t>(scales.size());
  result.scales = std::move(scales);
  return result;
}

// A hybrid FullyConnected on the fast step, with its weights in their signed form.
class RecodedProduct final : public Step {
 public:
  RecodedProduct(ir::Op op, ir::Tensor weights, SignedWeights form, const Setup& setup) {
    const Quantization blocks = short_blocks(weights, form.factor);
    weights = {-1, form.type, weights.shape, &blocks, recode(op, weights, form)};
    op.inputs[1] = &weights;
    step_ = {op, setup};
  }

  size_t scratch_bytes() const override { return step_.scratch_bytes(); }
  bool reads(size_t /*input*/) const override { return false; }

  void run(const ir::Arguments& arguments) override {
    step_.run({arguments.inputs[0], nullptr, arguments.inputs[2]}, arguments.outputs[0], arguments.scratch,
              arguments.pool);
  }

 private:
  InnerStep step_;
};

}  // namespace

bool needs_general_product(const ir::Op& op, std::shared_ptr<const SumBound>& bound) {
  if (is_one_of(op.input(1).type, kFloat32, kFloat16, kBFloat16)) return false;
  const ir::Tensor weights = is_hybrid(op) ? with_true_type(op.input(1)) : op.input(1);
  return !has_fast_format(op, weights) || (weights.quantization->block_size == 0 && may_wrap(op, weights, bound));
}

std::unique_ptr<Step> compile_general_product(const ir::Op& op, const Setup& setup) {
  if (op.as<ir::FullyConnected>() != nullptr && is_hybrid(op) && op.input(1).elements() > 0) {
    const ir::Tensor weights = with_true_type(op.input(1));
    if (const auto form = signed_form(weights)) return std::make_unique<RecodedProduct>(op, weights, *form, setup);
  }
  return compile_exact_product(op, setup);
}

}  // namespace fastlite::steps
