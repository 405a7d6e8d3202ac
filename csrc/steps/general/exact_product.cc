#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "compute/conversion/convert.h"
#include "compute/conversion/dynamic_quantization.h"
#include "compute/reduction/wide_dot.h"
#include "ir/clamp.h"
#include "steps/general/decoder.h"
#include "steps/general/general.h"
#include "steps/image/image_step.h"

namespace fastlite::steps {
namespace {

// Every product is a convolution: a matrix is an image of one column, with a window of one pixel.
struct Layout {
  Sliding y, x;
  bool transposed = false;  // inputs spread over the window
  int depth = 0;            // input channels that one output reads at each position of the window
  int input_channels = 0;
  int channels = 0;
  int group_channels = 0;
  bool channels_last = false;  // in the weights
  bool depth_first = false;    // in the input
  // For each image of the output, the input's image and the matrix of weights.
  std::vector<std::pair<int64_t, int64_t>> images{{0, 0}};

  int64_t filter() const { return int64_t{y.size} * x.size * depth; }
};

template <typename Kind>
void slide(const Kind& kind, const ir::Op& op, Layout& layout) {
  layout.y = sliding_along(1, kind.y, op);
  layout.x = sliding_along(2, kind.x, op);
  layout.input_channels = op.input().shape[3];
  layout.images.clear();
  for (int image = 0; image < op.input().shape[0]; ++image) layout.images.emplace_back(image, 0);
}

Layout layout_of(const ir::Op& op) {
  const Shape& weights = op.input(1).shape;
  const Shape& output = op.output().shape;
  Layout layout;
  layout.group_channels = layout.channels = output.from_end(0);
  layout.input_channels = layout.depth = weights.from_end(0);
  if (const auto* conv = op.as<ir::Conv>()) {
    slide(*conv, op, layout);
    layout.group_channels /= conv->groups;
  } else if (const auto* depthwise = op.as<ir::DepthwiseConv>()) {
    slide(*depthwise, op, layout);
    layout.depth = 1;
    layout.group_channels = depthwise->multiplier;
    layout.channels_last = true;
  } else if (const auto* transposed = op.as<ir::TransposeConv>()) {
    slide(*transposed, op, layout);
    layout.transposed = true;
  } else if (const auto* product = op.as<ir::BatchMatMul>()) {
    layout.y.inputs = layout.y.outputs = output.from_end(1);
    layout.input_channels = layout.depth = weights.from_end(product->transpose_b ? 0 : 1);
    layout.channels_last = !product->transpose_b;
    layout.depth_first = product->transpose_a;
    layout.images.resize(output.elements(0, output.rank() - 2));
    for (int64_t i = 0; auto& image : layout.images) {
      image = {broadcast_matrix(op.input().shape, output, i), broadcast_matrix(weights, output, i)};
      ++i;
    }
  } else {
    layout.y.inputs = layout.y.outputs = static_cast<int>(output.elements() / layout.channels);
  }
  return layout;
}

void round_to_bytes(float* row, int count, compute::DynamicRule rule, compute::DotByte* bytes) {
  const auto quantization = compute::choose_quantization(compute::widen_range({}, row, count), rule);
  compute::quantize_dynamically(row, count, quantization, bytes);
  for (int i = 0; i < count; ++i) row[i] = quantization.scale * static_cast<float>(bytes[i] - quantization.zero_point);
}

void round_to_int4(std::span<float> block, float dilation) {
  float largest = 0;
  for (const float value : block) largest = std::max(largest, std::abs(value));
  const float scale = std::exp2(std::clamp(std::ceil(std::log2(largest / (7 + dilation))), -126.0F, 127.0F));
  for (float& value : block) {
    if (std::isfinite(value)) value = std::clamp(std::nearbyint(value / scale), -8.0F, 7.0F) * scale;
  }
}

bool has_integer_input(const ir::Op& op) { return !is_one_of(op.input().type, DType::kFloat32, DType::kFloat16); }

class ExactProduct final : public Step {
 public:
  ExactProduct(const ir::Op& op, const Setup& setup, std::optional<Int4Inputs> int4)
      : layout_(layout_of(op)),
        int4_(int4),
        inputs_(op.input().elements()),
        outputs_(op.output().elements()),
        threads_(setup.threads),
        input_(op.input(), Decoder::Unit::kSteps),
        output_(op.output(), clamp_of(op)) {
    // Scales that are the same for a whole sum stay out of it, so that it is a sum of whole numbers.
    const ir::Tensor weights = has_integer_input(op) ? op.input(1) : with_true_type(op.input(1));
    const bool in_blocks = weights.quantization->block_size > 0;
    const bool raw_sums = op.output().type == DType::kInt32;
    weights_ = {weights, in_blocks ? Decoder::Unit::kReal : Decoder::Unit::kSteps};
    const double input_scale = has_integer_input(op) ? op.input().scale() : 1;
    for (int channel = 0; channel < layout_.channels; ++channel) {
      factors_.push_back(raw_sums ? 1 : input_scale * (in_blocks ? 1 : weights.quantization->scale(channel)));
    }
    if (const ir::Tensor* bias = optional_bias(op)) {
      bias_ = compute::cast(bias->type, DType::kFloat64);
      for (int channel = 0; channel < layout_.channels; ++channel) {
        const double scale = in_blocks ? bias->quantization->scale(channel) : factors_[channel];
        bias_factors_.push_back(has_integer_input(op) ? scale : 1);
      }
    }
    if (const auto* product = op.as<ir::FullyConnected>(); product != nullptr && !has_integer_input(op) && !int4) {
      rule_ = product->asymmetric_inputs ? compute::DynamicRule::kAsymmetric : compute::DynamicRule::kSymmetric;
    }
  }

  size_t scratch_bytes() const override {
    return padded(outputs_ * sizeof(double)) + padded(layout_.channels * sizeof(double)) +
           padded(inputs_ * sizeof(float)) + threads_ * filter_bytes();
  }

  void run(const ir::Arguments& arguments) override {
    std::byte* unused = arguments.scratch;
    const auto take = [&](size_t bytes) { return std::exchange(unused, unused + padded(bytes)); };
    auto* const results = reinterpret_cast<double*>(take(outputs_ * sizeof(double)));
    auto* const bias = reinterpret_cast<double*>(take(layout_.channels * sizeof(double)));
    auto* const input = reinterpret_cast<float*>(take(inputs_ * sizeof(float)));
    read_input(arguments.inputs[0], input, unused);
    if (bias_) bias_.apply(arguments.inputs[2], bias, layout_.channels);

    const int64_t work = std::max<int64_t>(outputs_ / layout_.channels * layout_.filter(), 1);
    arguments.pool.split(
        layout_.channels, divide_up<int64_t>(1 << 16, work), [&](int64_t begin, int64_t end, int thread) {
          auto* const filter = reinterpret_cast<float*>(unused + thread * filter_bytes());
          for (auto c = static_cast<int>(begin); c < end; ++c) {
            compute_channel(c, input, arguments.inputs[1], bias_ ? bias[c] * bias_factors_[c] : 0, filter, results);
          }
        });
    output_.write(results, outputs_, arguments.outputs[0]);
  }

 private:
  static size_t padded(size_t bytes) { return round_up(bytes + kReadSlack, kAlignment); }
  size_t filter_bytes() const { return padded(layout_.filter() * sizeof(float)); }

  void read_input(const void* stored, float* input, std::byte* scratch) const {
    const int depth = layout_.input_channels;
    const int64_t rows = layout_.y.inputs;
    for (int64_t row = 0; row * depth < inputs_; ++row) {
      float* const values = input + row * depth;
      const WeightRun column{row / rows * rows * depth + row % rows, depth, rows};
      input_.read(stored, layout_.depth_first ? column : WeightRun{row * depth, depth}, values);
      if (rule_) round_to_bytes(values, depth, *rule_, reinterpret_cast<compute::DotByte*>(scratch));
      for (int i = 0; int4_ && i < depth; i += Int4Inputs::kBlock) {
        round_to_int4({values + i, Int4Inputs::kBlock}, int4_->dilation);
      }
    }
  }

  void compute_channel(int channel, const float* input, const void* weights, double bias, float* filter,
                       double* results) const {
    const Layout& layout = layout_;
    const int64_t length = layout.filter();
    double* result = results + channel;
    int64_t decoded = -1;
    for (const auto& [image, matrix] : layout.images) {
      if (std::exchange(decoded, matrix) != matrix) {
        const int64_t first = matrix * length * layout.channels + (layout.channels_last ? channel : channel * length);
        weights_.read(weights, {first, length, layout.channels_last ? layout.channels : 1}, filter);
      }
      const float* pixels = input + image * layout.y.inputs * layout.x.inputs * layout.input_channels +
                            int64_t{channel / layout.group_channels} * layout.depth;
      for (int y = 0; y < layout.y.outputs; ++y) {
        for (int x = 0; x < layout.x.outputs; ++x, result += layout.channels) {
          *result = window_sum(pixels, filter, y, x) * factors_[channel] + bias;
        }
      }
    }
  }

  // The input that an output meets at one position of its window, or -1.
  int64_t source(const Sliding& axis, int64_t output, int position) const {
    int64_t index = output * axis.stride - axis.before + int64_t{position} * axis.dilation;
    if (layout_.transposed) {
      index = output + axis.before - position;
      index = index % axis.stride == 0 ? index / axis.stride : -1;
    }
    return index < axis.inputs ? index : -1;
  }

  double window_sum(const float* pixels, const float* filter, int y, int x) const {
    double sum = 0;
    for (int i = 0; i < layout_.y.size; ++i) {
      const int64_t row = source(layout_.y, y, i);
      for (int j = 0; j < layout_.x.size; ++j, filter += layout_.depth) {
        const int64_t column = source(layout_.x, x, j);
        if (row < 0 || column < 0) continue;
        sum += compute::wide_dot(pixels + (row * layout_.x.inputs + column) * layout_.input_channels, filter,
                                 layout_.depth);
      }
    }
    return sum;
  }

  Layout layout_;
  std::optional<Int4Inputs> int4_;
  std::optional<compute::DynamicRule> rule_;
  int64_t inputs_;
  int64_t outputs_;
  int threads_;
  Decoder input_, weights_;
  Encoder output_;
  compute::Map bias_;
  std::vector<double> factors_, bias_factors_;  // by channel
};

}  // namespace

int64_t broadcast_matrix(const Shape& operand, const Shape& output, int64_t index) {
  int64_t result = 0;
  for (int64_t axis = 2, stride = 1; axis < output.rank(); ++axis) {
    const int size = operand.from_end(static_cast<int>(axis));
    result += index % output.from_end(static_cast<int>(axis)) % size * stride;
    index /= output.from_end(static_cast<int>(axis));
    stride *= size;
  }
  return result;
}

std::unique_ptr<Step> compile_exact_product(const ir::Op& op, const Setup& setup, std::optional<Int4Inputs> int4) {
  if (op.output().elements() == 0) return compile(op, setup);
  return std::make_unique<ExactProduct>(op, setup, int4);
}

}  // namespace fastlite::steps
