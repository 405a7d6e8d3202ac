#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>

#include "kernels/support/checks.h"

// MediaPipe's pair of custom operators. An index is a float, and counts positions within the window, row by row.
namespace fastlite::kernels {
namespace {

// The custom options are the start of LiteRT's TfLitePoolParams, as it lies in memory.
struct PoolOptions {
  int32_t padding;
  int32_t stride_width, stride_height;
  int32_t filter_width, filter_height;
  int32_t activation;
};
constexpr int32_t kSamePadding = 1;
constexpr int32_t kValidPadding = 2;

PoolOptions read_options(const Node& node) {
  const std::span<const uint8_t> bytes = node.source().custom_options;
  PoolOptions options{};
  FL_CHECK(bytes.size() >= sizeof(options), "the custom options have ", bytes.size(), " bytes; expected at least ",
           sizeof(options));
  std::memcpy(&options, bytes.data(), sizeof(options));
  FL_CHECK(options.padding == kSamePadding || options.padding == kValidPadding, "the padding is ", options.padding,
           "; expected 1 (SAME) or 2 (VALID)");
  return options;
}

FloatRange activation_clamp(int32_t activation) {
  constexpr FloatRange kClamps[] = {{}, {.min = 0}, {-1, 1}, {0, 6}};
  FL_CHECK(activation >= 0 && activation < 4, "the fused activation ", activation, " is not supported");
  return kClamps[activation];
}

void expect_float_images(const Node& node) {
  for (int i = 0; i < node.input_count(); ++i) {
    expect_type(node.input(i), {DType::kFloat32}, "an input");
    expect_rank(node.input(i), 4, "an input");
  }
  for (const Tensor* output : node.outputs()) expect_type(*output, {DType::kFloat32}, "an output");
}

// Calls visit(element, image, top, left) for the first channel of each pooled pixel, with its window's corner.
template <typename Visit>
void for_each_window(const Shape& pooled, const Window& y, const Window& x, const Visit& visit) {
  int64_t element = 0;
  for (int64_t image = 0; image < pooled[0]; ++image) {
    for (int64_t row = 0; row < pooled[1]; ++row) {
      for (int64_t column = 0; column < pooled[2]; ++column, element += pooled[3]) {
        visit(element, image, row * y.stride - y.before, column * x.stride - x.before);
      }
    }
  }
}

class MaxPoolWithArgmax final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 2);
    expect_float_images(node);
    const PoolOptions options = read_options(node);
    const Shape& shape = node.input().shape;
    const bool same = options.padding == kSamePadding;
    y_ = slide(shape[1], options.filter_height, options.stride_height, 1, same);
    x_ = slide(shape[2], options.filter_width, options.stride_width, 1, same);
    clamp_ = activation_clamp(options.activation);
    node.output(0).shape = node.output(1).shape = {shape[0], y_.outputs, x_.outputs, shape[3]};
  }

  void eval(Node& node) override {
    const Shape& shape = node.input().shape;
    const int channels = shape[3];
    const auto pool = [&](int64_t element, int64_t image, int64_t top, int64_t left) {
      float* maxima = node.output(0).as<float>() + element;
      float* indices = node.output(1).as<float>() + element;
      std::fill_n(maxima, channels, std::numeric_limits<float>::lowest());
      std::fill_n(indices, channels, kIndexMargin);
      const int64_t bottom = std::min<int64_t>(top + y_.size, shape[1]);
      const int64_t right = std::min<int64_t>(left + x_.size, shape[2]);
      for (int64_t y = std::max<int64_t>(top, 0); y < bottom; ++y) {
        for (int64_t x = std::max<int64_t>(left, 0); x < right; ++x) {
          const float* values = node.input().as<float>() + ((image * shape[1] + y) * shape[2] + x) * channels;
          const float index = static_cast<float>((y - top) * x_.size + x - left) + kIndexMargin;
          for (int c = 0; c < channels; ++c) {
            indices[c] = values[c] > maxima[c] ? index : indices[c];
            maxima[c] = std::max(maxima[c], values[c]);
          }
        }
      }
      for (int c = 0; c < channels; ++c) maxima[c] = std::clamp(maxima[c], clamp_.min, clamp_.max);
    };
    for_each_window(node.output().shape, y_, x_, pool);
  }

 private:
  // MediaPipe adds this, so that an index survives being truncated.
  static constexpr float kIndexMargin = 0.1F;

  Sliding y_, x_;
  FloatRange clamp_;
};

class MaxUnpool final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_float_images(node);
    const PoolOptions options = read_options(node);
    const Shape& shape = node.input().shape;
    expect_shape(node.input(1), shape, "the tensor of indices");
    Shape& unpooled = node.output().shape;
    unpooled = {shape[0], int64_t{shape[1]} * options.filter_height, int64_t{shape[2]} * options.filter_width,
                shape[3]};
    y_ = window(shape[1], options.filter_height, options.stride_height);
    x_ = window(shape[2], options.filter_width, options.stride_width);
  }

  void eval(Node& node) override {
    const Shape& shape = node.output().shape;
    const std::span<float> output = node.output().values<float>();
    std::ranges::fill(output, 0.0F);
    const auto positions = static_cast<float>(int64_t{y_.size} * x_.size);
    const auto unpool = [&](int64_t element, int64_t image, int64_t top, int64_t left) {
      for (int c = 0; c < shape[3]; ++c) {
        const float index = node.input(1).as<float>()[element + c];
        FL_CHECK(index > -1 && index < positions, "the index ", index, " lies outside a window of ", y_.size, " by ",
                 x_.size);
        const int64_t y = top + static_cast<int64_t>(index) / x_.size;
        const int64_t x = left + static_cast<int64_t>(index) % x_.size;
        if (y < 0 || y >= shape[1] || x < 0 || x >= shape[2]) continue;
        output[((image * shape[1] + y) * shape[2] + x) * shape[3] + c] = node.input().as<float>()[element + c];
      }
    };
    for_each_window(node.input().shape, y_, x_, unpool);
  }

 private:
  // The output has a whole window for each input, and windows that stride further are centred on it.
  static Window window(int pooled, int size, int stride) {
    Window window = slide(pooled, size, stride, 1, true);
    const int64_t overhang = std::max<int64_t>((int64_t{pooled} - 1) * (stride - size), 0);
    window.before = static_cast<int>(std::min<int64_t>(overhang / 2, std::numeric_limits<int>::max()));
    return window;
  }

  Window y_, x_;
};

constexpr KernelTraits kTraits{.types = "float32", .custom = true};
const bool kPool = register_kernel<MaxPoolWithArgmax>("MaxPoolingWithArgmax2D", kTraits);
const bool kUnpool = register_kernel<MaxUnpool>("MaxUnpooling2D", kTraits);

}  // namespace
}  // namespace fastlite::kernels
