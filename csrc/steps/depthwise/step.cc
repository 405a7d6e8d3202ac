#include <algorithm>
#include <memory>
#include <utility>

#include "base/buffer.h"
#include "compute/conversion/dynamic_quantization.h"
#include "compute/movement/copy.h"
#include "ir/rearranged.h"
#include "steps/depthwise/filter.h"
#include "steps/fusion.h"
#include "steps/image/float_image.h"
#include "steps/image/image_step.h"

namespace fastlite::steps {
namespace {

// The multiply-adds that are worth waking a thread for.
constexpr int64_t kProductsPerTask = 150'000;

template <typename T>
void repeat_elements(const std::byte* input, int64_t count, int times, std::byte* output) {
  for (int64_t i = 0; i < count; ++i) {
    std::fill_n(reinterpret_cast<T*>(output) + i * times, times, reinterpret_cast<const T*>(input)[i]);
  }
}

// A hybrid operator's input is first quantized into the scratch. With a multiplier, each channel is then repeated
// there.
class DepthwiseStep final : public Step {
 public:
  DepthwiseStep(const ir::Op& op, const Setup& setup, const Fusion& fusion)
      : multiplier_(op.as<ir::DepthwiseConv>()->multiplier),
        hybrid_(op.input().type == DType::kFloat32 && op.input(1).type != DType::kFloat32),
        batch_(op.input().shape[0]),
        image_elements_(op.input().shape.elements(1, 4)),
        output_pixels_(op.output().shape.elements(1, 3)),
        input_size_(element_size(op.input().type)),
        rule_(dynamic_rule(op, Rounding::kReference)),
        filter_(op, setup, fusion),
        vertical_(sliding_along(1, op.as<ir::DepthwiseConv>()->y, op)),
        products_per_line_(ir::multiply_adds(op) / std::max<int64_t>(int64_t{batch_} * filter_.lines(), 1)) {
    size_t offset = setup.threads * filter_.scratch_bytes();
    const auto reserve = [&](size_t bytes) { return std::exchange(offset, offset + round_up(bytes, kAlignment)); };
    weights_offset_ = reserve(filter_.run_time_weights_bytes());
    quantized_offset_ = reserve(hybrid_ ? image_elements_ : 0);
    repeated_offset_ = reserve(multiplier_ > 1 ? image_elements_ * multiplier_ * staged_size() : 0);
    scratch_bytes_ = offset;
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }
  size_t row_scratch_bytes(int /*rows*/) const override { return filter_.scratch_bytes(); }
  bool reads(size_t input) const override { return (input != 1 && input != 2) || !filter_.has_constant_weights(); }
  bool splits_by_rows() const override { return batch_ == 1 && !stages_input() && filter_.has_constant_weights(); }
  int row_multiple() const override { return filter_.row_multiple(); }

  Span input_rows(size_t input, Span output) const override {
    if (input != 0) return output;
    return vertical_.inputs_of(output);
  }

  void run_rows(const ir::Arguments& arguments, Span rows) const override {
    filter_.run(filter_.operands(arguments), filter_.region_of_rows(rows));
  }

  void run(const ir::Arguments& arguments) override {
    compute::DepthwiseOperands operands = filter_.operands(arguments);
    if (!filter_.has_constant_weights()) {
      operands.weights = filter_.pack_run_time_weights(arguments, arguments.scratch + weights_offset_);
    }
    if (!stages_input()) return run_images(operands, batch_, arguments.pool);
    for (int image = 0; image < batch_; ++image) {
      run_staged(image_of(operands, image), arguments);
    }
  }

 private:
  bool stages_input() const { return hybrid_ || multiplier_ > 1; }
  size_t staged_size() const { return hybrid_ ? 1 : input_size_; }

  compute::DepthwiseOperands image_of(compute::DepthwiseOperands operands, int64_t image) const {
    operands.input += image * image_elements_ * input_size_;
    operands.to = operands.to.from_pixel(image * output_pixels_);
    return operands;
  }

  void run_images(const compute::DepthwiseOperands& operands, int images, ThreadPool& pool) const {
    const int lines = filter_.lines();
    const int64_t grain = divide_up(kProductsPerTask, std::max<int64_t>(products_per_line_, 1));
    pool.split(int64_t{images} * lines, grain, [&](int64_t begin, int64_t end, int thread) {
      for_each_image(begin, end, lines, [&](int64_t image, Span part) {
        compute::DepthwiseOperands own = image_of(operands, image);
        own.scratch += thread * filter_.scratch_bytes();
        filter_.run(own, filter_.region_of_lines(part));
      });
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
  bool hybrid_;
  int batch_;
  int64_t image_elements_;  // of the input
  int64_t output_pixels_;
  size_t input_size_;
  compute::DynamicRule rule_;  // XNNPACK has no hybrid depthwise, so it is always the builtin kernel's
  DepthwiseFilter filter_;
  Sliding vertical_;
  int64_t products_per_line_;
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
  return compile_conv(conv, setup, fusion);
}

const bool kRegistered = register_step<ir::DepthwiseConv>(
    [](const ir::Op& op, const Setup& setup) { return compile_depthwise_conv(op, setup, {}); });

}  // namespace

std::unique_ptr<Step> compile_depthwise_conv(const ir::Op& op, const Setup& setup, const Fusion& fusion) {
  if (is_better_as_conv(op)) return compile_as_conv(op, setup, fusion);
  return std::make_unique<DepthwiseStep>(op, setup, fusion);
}

}  // namespace fastlite::steps
