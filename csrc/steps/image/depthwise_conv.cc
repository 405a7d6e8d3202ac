#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "base/error.h"
#include "compute/conversion/dynamic_quantization.h"
#include "compute/depthwise/packing.h"
#include "compute/movement/copy.h"
#include "ir/rearranged.h"
#include "steps/cost.h"
#include "steps/epilogue.h"
#include "steps/image/float_image.h"
#include "steps/image/image_step.h"
#include "steps/stored_weights.h"

namespace fastlite::steps {
namespace {

using Input = compute::Depthwise::Input;

// Kernels run along rows, so a long column is worth laying flat.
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
  if (op.input(1).type == DType::kUInt8) depthwise.weights = {-weights_zero_point, 255 - weights_zero_point};
  return depthwise;
}

template <typename T>
void repeat_elements(const std::byte* input, int64_t count, int times, std::byte* output) {
  for (int64_t i = 0; i < count; ++i) {
    std::fill_n(reinterpret_cast<T*>(output) + i * times, times, reinterpret_cast<const T*>(input)[i]);
  }
}

struct PackedFilter {
  Buffer blocks;
  std::vector<int32_t> hybrid_weight_sums;
  std::vector<float> hybrid_bias;
};

// A hybrid operator's input is first quantized into the scratch. With a multiplier, each channel is then repeated
// there.
class DepthwiseStep final : public Step {
 public:
  DepthwiseStep(const ir::Op& op, const Setup& setup, const Fusion& fusion)
      : multiplier_(op.as<ir::DepthwiseConv>()->multiplier),
        lies_flat_(is_long_column(op)),
        hybrid_(op.input().type == DType::kFloat32 && op.input(1).type != DType::kFloat32),
        batch_(op.input().shape[0]),
        threads_(threads_for(product_time(op), setup)),
        image_elements_(op.input().shape.elements(1, 4)),
        input_size_(element_size(op.input().type)),
        weights_type_(op.input(1).type),
        // As in LiteRT, signed weights are taken to be symmetric.
        weights_zero_point_(weights_type_ == DType::kUInt8 ? op.input(1).zero_point() : 0),
        input_zero_point_(op.input().zero_point()),
        rule_(dynamic_rule(op, Rounding::kReference)),
        epilogue_(op, setup, fusion),
        plan_(describe(op, weights_zero_point_), epilogue_.get()) {
    const ir::Tensor* bias = optional_bias(op);
    if (op.input(1).constant && (bias == nullptr || bias->constant)) pack_constants(op, bias);
    scratch_bytes_ = setup.threads * plan_.scratch_bytes;
    const auto reserve = [&](size_t bytes) {
      return std::exchange(scratch_bytes_, scratch_bytes_ + round_up(bytes, kAlignment));
    };
    weights_offset_ = reserve(packed_ ? 0 : compute::packed_depthwise_bytes(plan_.depthwise));
    quantized_offset_ = reserve(hybrid_ ? image_elements_ : 0);
    repeated_offset_ = reserve(multiplier_ > 1 ? image_elements_ * multiplier_ * staged_size() : 0);
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }
  size_t row_scratch_bytes(int /*rows*/) const override { return plan_.scratch_bytes; }
  bool reads(size_t input) const override { return (input != 1 && input != 2) || !packed_; }
  bool splits_by_rows() const override { return batch_ == 1 && !stages_input() && packed_; }
  int row_multiple() const override { return lies_flat_ ? compute::kDepthwiseTile : plan_.row_multiple; }

  Span input_rows(size_t input, Span output) const override {
    return input == 0 ? (lies_flat_ ? plan_.depthwise.x : plan_.depthwise.y).inputs_of(output) : output;
  }

  void run_rows(const ir::Arguments& arguments, Span rows) const override {
    plan_.run(operands_of(arguments), region_of(rows, lies_flat_));
  }

  void run(const ir::Arguments& arguments) override {
    compute::DepthwiseOperands operands = operands_of(arguments);
    if (!packed_) {
      pack(arguments.inputs[1], arguments.inputs.size() > 2 ? arguments.inputs[2] : nullptr,
           arguments.scratch + weights_offset_);
      operands.weights = arguments.scratch + weights_offset_;
    }
    if (!stages_input()) return run_images(operands, batch_, arguments.pool);
    for (int image = 0; image < batch_; ++image) run_staged(image_of(operands, image), arguments);
  }

 private:
  bool stages_input() const { return hybrid_ || multiplier_ > 1; }
  size_t staged_size() const { return hybrid_ ? 1 : input_size_; }

  int weight(const void* weights, size_t tap, int channel) const {
    const size_t index = tap * plan_.depthwise.channels + channel;
    if (weights_type_ == DType::kUInt8) return static_cast<const uint8_t*>(weights)[index] - weights_zero_point_;
    if (weights_type_ == DType::kInt8) return static_cast<const int8_t*>(weights)[index];
    int8_t unpacked = 0;
    read_weights(weights_type_, static_cast<const std::byte*>(weights), {static_cast<int64_t>(index), 1}, &unpacked);
    return unpacked;
  }

  // A hybrid operator's bias and sums of weights go to its epilogue.
  void pack(const void* weights, const void* bias, std::byte* to) {
    const compute::Depthwise& depthwise = plan_.depthwise;
    const auto integer = [&](size_t tap, int channel) { return weight(weights, tap, channel); };
    const auto* float_bias = static_cast<const float*>(bias);
    if (depthwise.input == Input::kFloat) {
      compute::pack_float_depthwise(depthwise, static_cast<const float*>(weights), float_bias, to);
    } else if (depthwise.input == Input::kInt16) {
      compute::pack_int16_depthwise(depthwise, integer, static_cast<const int64_t*>(bias), to);
    } else if (!hybrid_) {
      const auto zero_point = static_cast<compute::DotByte>(input_zero_point_ ^ depthwise.flip);
      compute::pack_byte_depthwise(depthwise, integer, static_cast<const int32_t*>(bias), zero_point, to);
    } else {
      compute::pack_byte_depthwise(depthwise, integer, nullptr, 0, to);
      const size_t taps = static_cast<size_t>(depthwise.y.size) * depthwise.x.size;
      for (int channel = 0; channel < depthwise.channels; ++channel) {
        int32_t& sum = epilogue_.hybrid_weight_sums()[channel] = 0;
        for (size_t tap = 0; tap < taps; ++tap) sum += integer(tap, channel);
        epilogue_.hybrid_bias()[channel] = bias != nullptr ? float_bias[channel] : 0;
      }
    }
  }

  void pack_constants(const ir::Op& op, const ir::Tensor* bias) {
    const compute::Depthwise& depthwise = plan_.depthwise;
    const std::span<int32_t> sums = hybrid_ ? epilogue_.hybrid_weight_sums() : std::span<int32_t>();
    const std::span<float> floats = hybrid_ ? epilogue_.hybrid_bias() : std::span<float>();
    const auto layout =
        text("depthwise ", lies_flat_, static_cast<int>(depthwise.layout), depthwise.period, " ", depthwise.x.stride);
    packed_ = packed<PackedFilter>(op, 1, layout, [&] {
      Buffer blocks(compute::packed_depthwise_bytes(depthwise));
      pack(op.input(1).constant->bytes().get(), bias != nullptr ? bias->constant->bytes().get() : nullptr,
           blocks.data());
      return std::make_shared<PackedFilter>(
          PackedFilter{std::move(blocks), {sums.begin(), sums.end()}, {floats.begin(), floats.end()}});
    });
    std::ranges::copy(packed_->hybrid_weight_sums, sums.begin());
    std::ranges::copy(packed_->hybrid_bias, floats.begin());
  }

  // For the first image.
  compute::DepthwiseOperands operands_of(const ir::Arguments& arguments) const {
    return {.input = arguments.input<std::byte>(),
            .weights = packed_ ? packed_->blocks.data() : nullptr,
            .padding = static_cast<uint8_t>(input_zero_point_),
            .epilogue = &epilogue_.get(),
            .to = epilogue_.destination(arguments),
            .scratch = arguments.scratch};
  }

  compute::DepthwiseOperands image_of(compute::DepthwiseOperands operands, int64_t image) const {
    operands.input += image * image_elements_ * input_size_;
    operands.to = operands.to.from_pixel(image * plan_.depthwise.y.outputs * plan_.depthwise.x.outputs);
    return operands;
  }

  // Those rows, or those pixels of the only row.
  compute::DepthwiseRegion region_of(Span lines, bool are_pixels) const {
    const Span channels{0, plan_.depthwise.channels};
    if (are_pixels) return {{0, 1}, lines, channels};
    return {lines, {0, plan_.depthwise.x.outputs}, channels};
  }

  void run_images(const compute::DepthwiseOperands& operands, int images, ThreadPool& pool) const {
    const bool is_sequence = plan_.depthwise.y.outputs == 1;
    const ImageLines lines{images, is_sequence ? plan_.depthwise.x.outputs : plan_.depthwise.y.outputs,
                           is_sequence ? compute::kDepthwiseTile : std::min(plan_.row_multiple, 2)};
    if (threads_ == 1 && images == 1) return plan_.run(operands, region_of({0, lines.lines}, is_sequence));
    share_lines(lines, threads_, pool, [&](int64_t image, Span part, int thread) {
      compute::DepthwiseOperands own = image_of(operands, image);
      own.scratch += thread * plan_.scratch_bytes;
      plan_.run(own, region_of(part, is_sequence));
    });
  }

  void repeat_channels(const std::byte* image, std::byte* repeated) const {
    const size_t size = staged_size();
    const auto repeat = size == 1   ? repeat_elements<uint8_t>
                        : size == 2 ? repeat_elements<int16_t>
                                    : repeat_elements<float>;
    repeat(image, image_elements_, multiplier_, repeated);
  }

  void run_staged(compute::DepthwiseOperands operands, const ir::Arguments& arguments) const {
    compute::DynamicQuantization quantization;
    if (hybrid_) {
      std::byte* bytes = arguments.scratch + quantized_offset_;
      const FloatImage image{reinterpret_cast<const float*>(operands.input), image_elements_};
      quantization = image.measure(rule_, arguments.pool);
      image.quantize(quantization, bytes, arguments.pool);
      operands.input = bytes;
      operands.padding = static_cast<uint8_t>(quantization.zero_point);
      operands.to.inputs = &quantization;
    }
    if (multiplier_ > 1) {
      std::byte* repeated = arguments.scratch + repeated_offset_;
      repeat_channels(operands.input, repeated);
      operands.input = repeated;
    }
    run_images(operands, 1, arguments.pool);
  }

  int multiplier_;
  bool lies_flat_;  // a column of pixels, seen as a row
  bool hybrid_;
  int batch_;
  int threads_;
  int64_t image_elements_;  // of the input
  size_t input_size_;
  DType weights_type_;
  int32_t weights_zero_point_;
  int32_t input_zero_point_;
  compute::DynamicRule rule_;  // XNNPACK has no hybrid depthwise, so it is always the builtin kernel's
  Epilogue epilogue_;
  compute::DepthwisePlan plan_;
  std::shared_ptr<const PackedFilter> packed_;  // null for weights that the graph computes
  size_t weights_offset_ = 0;
  size_t quantized_offset_ = 0;
  size_t repeated_offset_ = 0;
  size_t scratch_bytes_ = 0;
};

// With one input channel it is an ordinary convolution, which need not repeat that channel.
bool is_better_as_conv(const ir::Op& op) {
  const ir::Tensor& weights = op.input(1);
  const bool plain = weights.type == op.input().type || (is_8bit(weights.type) && is_8bit(op.input().type));
  return op.input().shape[3] == 1 && weights.shape[3] > 1 && weights.constant && plain;
}

std::unique_ptr<Step> compile_as_conv(const ir::Op& op, const Setup& setup, const Fusion& fusion) {
  ir::Tensor weights = op.input(1);
  const Shape stored = weights.shape;
  const auto size = static_cast<int64_t>(element_size(weights.type));
  const auto transpose = [size, taps = stored.elements(1, 3), filters = stored[3]](auto sources, std::byte* to) {
    compute::transpose_plane(sources[0], to, {filters, size, taps * size}, {taps, filters * size, size}, size);
  };
  weights.constant = ir::rearranged({&op.inputs[1], 1}, "filters", stored.elements() * size, transpose);
  weights.shape = {stored[3], stored[1], stored[2], 1};
  const ir::DepthwiseConv& depthwise = *op.as<ir::DepthwiseConv>();
  ir::Op conv{ir::Conv{depthwise.y, depthwise.x, 1, depthwise.clamp}, op.inputs, op.outputs};
  conv.inputs[1] = &weights;
  return compile_dense(conv, setup, fusion);
}

const bool kRegistered = register_step<ir::DepthwiseConv>(
    [](const ir::Op& op, const Setup& setup) { return compile_depthwise_conv(op, setup, {}); });

}  // namespace

std::unique_ptr<Step> compile_depthwise_conv(const ir::Op& op, const Setup& setup, const Fusion& fusion) {
  if (is_better_as_conv(op)) return compile_as_conv(op, setup, fusion);
  return std::make_unique<DepthwiseStep>(op, setup, fusion);
}

}  // namespace fastlite::steps
