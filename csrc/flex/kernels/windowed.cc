// The operators on sliding windows that no builtin one can stand for. Their rules give them float32 images with the
// channels last.

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "flex/windows.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"
#include "steps/inner_step.h"

namespace fastlite::flex {
namespace {

using steps::area;
using steps::made_up;
using Taps = std::vector<Windows::Tap>;

// Fewer elements than this are not worth a thread.
constexpr int64_t kElementsPerThread = 32 << 10;

class WindowedKernel : public Kernel {
 protected:
  WindowedKernel(const Node& node, int axes, std::string_view sizes = {}, std::string_view dilations = "dilations")
      : attributes_(node.source()), window_(attributes_, axes, sizes, dilations) {}

  static void expect_floats(std::initializer_list<const Tensor*> tensors) {
    for (const Tensor* tensor : tensors) kernels::expect_type(*tensor, {DType::kFloat32}, "an operand");
  }

  // Calls visit(image, position, taps, thread) for each window that has taps, with positions counted across the batch.
  // Threads take whole images, since windows overlap.
  template <typename Visit>
  void for_each_window(const Node& node, const Visit& visit) {
    const int64_t each = windows_.positions() * windows_.channels();
    if (each == 0) return;
    // Threads must not throw, so they must not allocate.
    taps_.resize(node.pool().threads());
    for (Taps& taps : taps_) taps.reserve(std::min(windows_.taps(), windows_.pixels()));
    const auto visit_images = [&](int64_t begin, int64_t end, int thread) {
      Taps taps = std::move(taps_[thread]);  // apart from the other threads' cache lines
      for (int64_t image = begin; image < end; ++image) {
        windows_.walk(0, windows_.positions(), taps, [&](int64_t position, bool /*is_shifted*/) {
          if (!taps.empty()) visit(image, image * windows_.positions() + position, taps, thread);
        });
      }
      taps_[thread] = std::move(taps);
    };
    node.pool().split(windows_.batch(), divide_up(kElementsPerThread, each), visit_images);
  }

  Attributes attributes_;
  WindowAttributes window_;
  Windows windows_;

 private:
  std::vector<Taps> taps_;  // by thread
};

// For each channel, the first of the largest values under a window, and its pixel.
void find_maxima(const float* image, const Taps& taps, int64_t channels, float* __restrict maxima,
                 int32_t* __restrict pixels) {
  std::copy_n(image + taps[0].pixel * channels, channels, maxima);
  std::fill_n(pixels, channels, static_cast<int32_t>(taps[0].pixel));
  for (size_t tap = 1; tap < taps.size(); ++tap) {
    const auto pixel = static_cast<int32_t>(taps[tap].pixel);
    const float* values = image + pixel * channels;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int32_t larger = -static_cast<int32_t>(values[channel] > maxima[channel]);
      pixels[channel] = (pixel & larger) | (pixels[channel] & ~larger);
      maxima[channel] = std::max(maxima[channel], values[channel]);
    }
  }
}

// The kernels that look for maxima, with room for one window's on each thread.
class MaximumKernel : public WindowedKernel {
 public:
  void prepare(Node& node) override {
    FL_CHECK(windows_.pixels() <= INT32_MAX, "an image has ", windows_.pixels(), " pixels, which is too many");
    row_bytes_ = round_up(byte_size(DType::kFloat32, {windows_.channels()}), kAlignment);
    node.request_scratch(2 * row_bytes_ * node.pool().threads());
  }

 protected:
  MaximumKernel(const Node& node, int axes) : WindowedKernel(node, axes, "ksize") {
    for (size_t i = 0; i < window_.paddings.size(); ++i) {
      Attributes::require(window_.paddings[i] < window_.sizes[i / 2], "explicit_paddings");
    }
  }

  float* maxima(const Node& node, int thread) const { return area<float>(node.scratch(), row_bytes_ * 2 * thread); }
  int32_t* pixels(const Node& node, int thread) const {
    return area<int32_t>(node.scratch(), row_bytes_ * (2 * thread + 1));
  }

 private:
  size_t row_bytes_ = 0;
};

class MaxPoolWithArgmax final : public MaximumKernel {
 public:
  explicit MaxPoolWithArgmax(const Node& node)
      : MaximumKernel(node, 2), counts_batch_(attributes_.boolean("include_batch_in_index")) {}

  void infer(Node& node) override {
    node.expect_counts(1, 2);
    expect_floats({&node.input(), &node.output(0)});
    kernels::expect_type(node.output(1), {DType::kInt32, DType::kInt64}, "the second output");
    windows_ = Windows(window_, node.input().shape);
    node.output(0).shape = node.output(1).shape = windows_.output_shape(windows_.channels());
  }

  void eval(Node& node) override { node.output(1).type == DType::kInt64 ? pool<int64_t>(node) : pool<int32_t>(node); }

 private:
  template <typename Index>
  void pool(const Node& node) {
    const int64_t channels = windows_.channels();
    for_each_window(node, [&](int64_t image, int64_t position, const Taps& taps, int thread) {
      const int64_t start = image * windows_.pixels() * channels;
      int32_t* found = pixels(node, thread);
      find_maxima(node.input().as<float>() + start, taps, channels, node.output(0).as<float>() + position * channels,
                  found);
      Index* indices = node.output(1).as<Index>() + position * channels;
      const int64_t first = counts_batch_ ? start : 0;
      for (int64_t channel = 0; channel < channels; ++channel) {
        indices[channel] = static_cast<Index>(first + found[channel] * channels + channel);
      }
    });
  }

  bool counts_batch_;
};

// From the input and the output's gradient. As in TensorFlow, the first maximum of an image's window gets the gradient,
// but in a volume's window each value that is nearly the maximum does.
class MaxPoolGradient final : public MaximumKernel {
 public:
  MaxPoolGradient(const Node& node, int axes) : MaximumKernel(node, axes) {}

  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_floats({&node.input(0), &node.input(1), &node.output()});
    windows_ = Windows(window_, node.input(0).shape);
    kernels::expect_shape(node.input(1), windows_.output_shape(windows_.channels()), "the gradient");
    node.output().shape = node.input(0).shape;
  }

  void eval(Node& node) override {
    std::ranges::fill(node.output().values<float>(), 0.0F);
    const int64_t channels = windows_.channels();
    for_each_window(node, [&](int64_t image, int64_t position, const Taps& taps, int thread) {
      const float* values = node.input(0).as<float>() + image * windows_.pixels() * channels;
      float* sums = node.output().as<float>() + image * windows_.pixels() * channels;
      const float* gradient = node.input(1).as<float>() + position * channels;
      float* largest = maxima(node, thread);
      int32_t* found = pixels(node, thread);
      find_maxima(values, taps, channels, largest, found);
      if (window_.axes == 2) {
        for (int64_t channel = 0; channel < channels; ++channel)
          sums[found[channel] * channels + channel] += gradient[channel];
        return;
      }
      constexpr float kNearly = 1e-5F;
      for (const Windows::Tap& tap : taps) {
        for (int64_t channel = 0, at = tap.pixel * channels; channel < channels; ++channel, ++at) {
          if (std::abs(values[at] - largest[channel]) < kNearly) sums[at] += gradient[channel];
        }
      }
    });
  }
};

// From the input's shape and the output's gradient.
class AveragePoolGradient final : public WindowedKernel {
 public:
  AveragePoolGradient(const Node& node, int axes) : WindowedKernel(node, axes, "ksize") {}

  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_floats({&node.input(1), &node.output()});
    if (!node.require_values({0})) return;
    node.output().shape = kernels::shape_from(node.input(0), "the input's shape");
    windows_ = Windows(window_, node.output().shape);
    kernels::expect_shape(node.input(1), windows_.output_shape(windows_.channels()), "the gradient");
  }

  void eval(Node& node) override {
    std::ranges::fill(node.output().values<float>(), 0.0F);
    const int64_t channels = windows_.channels();
    for_each_window(node, [&](int64_t image, int64_t position, const Taps& taps, int /*thread*/) {
      const float* gradient = node.input(1).as<float>() + position * channels;
      const float share = 1 / static_cast<float>(taps.size());
      for (const Windows::Tap& tap : taps) {
        float* __restrict sums = node.output().as<float>() + (image * windows_.pixels() + tap.pixel) * channels;
        for (int64_t channel = 0; channel < channels; ++channel) sums[channel] += gradient[channel] * share;
      }
    });
  }
};

// From the input, the filter's shape and the output's gradient.
class FilterGradient : public WindowedKernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(3, 1);
    expect_floats({&node.input(0), &node.input(2), &node.output()});
    if (!node.require_values({1})) return;
    const Shape filter = node.output().shape = kernels::shape_from(node.input(1), "the filter's shape");
    windows_ = Windows(window_, node.input(0).shape, &filter);
    FL_CHECK(filter.from_end(1) == windows_.channels(), "the input has ", windows_.channels(),
             " channels, but the filter has shape ", filter, "; the gradient of groups is not supported");
    kernels::expect_shape(node.input(2), windows_.output_shape(output_channels(filter)), "the gradient");
  }

 protected:
  using WindowedKernel::WindowedKernel;
  virtual int64_t output_channels(const Shape& filter) const = 0;
};

// The transposed patches times the gradient, for some hundreds of positions at a time.
class DenseFilterGradient final : public FilterGradient {
 public:
  DenseFilterGradient(const Node& node, int axes) : FilterGradient(node, axes) {}

  void prepare(Node& node) override {
    // The patches should stay in the cache, yet be so many that adding up the products costs little.
    constexpr int64_t kPatchElements = 32 << 10;
    constexpr int64_t kFewestRows = 256;
    const int64_t depth = windows_.taps() * windows_.channels();
    const int64_t columns = output_channels(node.output().shape);
    rows_ = windows_.batch() * windows_.positions();
    if (rows_ == 0 || node.output().elements() == 0) return;
    rows_at_once_ = divide_up(rows_, divide_up(rows_, std::max(kPatchElements / depth, kFewestRows)));
    const ir::Tensor patches = made_up(DType::kFloat32, {rows_at_once_, depth});
    const ir::Tensor gradient = made_up(DType::kFloat32, {rows_at_once_, columns});
    const ir::Tensor part = made_up(DType::kFloat32, {depth, columns});
    product_ = {{ir::BatchMatMul{.transpose_a = true}, {&patches, &gradient}, {&part}},
                {.threads = node.pool().threads()}};
    steps::ScratchLayout layout;
    layout.add(patches);
    part_ = layout.add(part);
    last_gradient_ = layout.add(gradient);
    product_scratch_ = layout.add(product_.scratch_bytes());
    node.request_scratch(layout.bytes());
  }

  void eval(Node& node) override {
    const std::span<float> sums = node.output().values<float>();
    if (rows_ == 0 || sums.empty()) {
      std::ranges::fill(sums, 0.0F);
      return;
    }
    const int64_t depth = windows_.taps() * windows_.channels();
    const int64_t columns = output_channels(node.output().shape);
    auto* patches = area<float>(node.scratch(), 0);
    auto* part = area<float>(node.scratch(), part_);
    for (int64_t first = 0; first < rows_; first += rows_at_once_) {
      const int64_t rows = std::min(rows_at_once_, rows_ - first);
      windows_.gather_patches(node.input(0).data, sizeof(float), first, rows, node.scratch());
      const float* gradient = node.input(2).as<float>() + first * columns;
      if (rows < rows_at_once_) {
        auto* padded = area<float>(node.scratch(), last_gradient_);
        std::fill(std::copy_n(gradient, rows * columns, padded), padded + rows_at_once_ * columns, 0.0F);
        std::fill(patches + rows * depth, patches + rows_at_once_ * depth, 0.0F);
        gradient = padded;
      }
      product_.run({patches, gradient}, first == 0 ? sums.data() : part, node.scratch() + product_scratch_,
                   node.pool());
      if (first > 0) std::transform(sums.begin(), sums.end(), part, sums.begin(), std::plus());
    }
  }

 private:
  int64_t output_channels(const Shape& filter) const override { return filter.from_end(0); }

  steps::InnerStep product_;
  int64_t rows_ = 0;
  int64_t rows_at_once_ = 0;
  size_t part_ = 0;
  size_t last_gradient_ = 0;
  size_t product_scratch_ = 0;
};

// Each channel has sums of its own, so there is no matrix to multiply by.
class DepthwiseFilterGradient final : public FilterGradient {
 public:
  explicit DepthwiseFilterGradient(const Node& node) : FilterGradient(node, 2) {}

  // Each image has its own sums, so that the result does not depend on the threads.
  void prepare(Node& node) override {
    node.request_scratch(byte_size(DType::kFloat32, {windows_.batch(), node.output().elements()}));
  }

  void eval(Node& node) override {
    const std::span<float> total = node.output().values<float>();
    if (total.empty()) return;
    const int64_t channels = windows_.channels();
    const int64_t multiplier = node.output().shape.from_end(0);
    auto* parts = area<float>(node.scratch(), 0);
    std::fill_n(parts, windows_.batch() * total.size(), 0.0F);
    for_each_window(node, [&](int64_t image, int64_t position, const Taps& taps, int /*thread*/) {
      const float* gradient = node.input(2).as<float>() + position * channels * multiplier;
      for (const Windows::Tap& tap : taps) {
        const float* values = node.input(0).as<float>() + (image * windows_.pixels() + tap.pixel) * channels;
        float* __restrict sums = parts + image * total.size() + tap.index * channels * multiplier;
        if (multiplier == 1) {
          for (int64_t i = 0; i < channels; ++i) sums[i] += values[i] * gradient[i];
          continue;
        }
        for (int64_t channel = 0, i = 0; channel < channels; ++channel) {
          for (const int64_t end = i + multiplier; i < end; ++i) sums[i] += values[channel] * gradient[i];
        }
      }
    });
    std::ranges::fill(total, 0.0F);
    for (int64_t image = 0; image < windows_.batch(); ++image) {
      std::transform(total.begin(), total.end(), parts + image * total.size(), total.begin(), std::plus());
    }
  }

 private:
  int64_t output_channels(const Shape& filter) const override { return filter.elements(2, 4); }
};

class ExtractPatches final : public WindowedKernel {
 public:
  explicit ExtractPatches(const Node& node) : WindowedKernel(node, 2, "ksizes", "rates") {}

  void infer(Node& node) override {
    node.expect_counts(1, 1);
    kernels::expect_same_type(node.input(), node.output());
    element_bytes_ = element_size(node.input().type);
    windows_ = Windows(window_, node.input().shape);
    node.output().shape = windows_.output_shape(Shape{windows_.taps(), windows_.channels()}.elements());
  }

  void eval(Node& node) override {
    if (node.output().bytes == 0) return;
    windows_.gather_patches(node.input().data, element_bytes_, 0, windows_.batch() * windows_.positions(),
                            node.output().data);
  }

 private:
  size_t element_bytes_ = 0;
};

constexpr KernelTraits kTraits{.types = "float32", .custom = true};
const bool kRegistered =
    register_kernel<MaxPoolWithArgmax>("FlexMaxPoolWithArgmax", kTraits) &&
    register_kernel<MaxPoolGradient, 2>("FlexMaxPoolGrad", kTraits) &&
    register_kernel<MaxPoolGradient, 3>("FlexMaxPool3DGrad", kTraits) &&
    register_kernel<AveragePoolGradient, 2>("FlexAvgPoolGrad", kTraits) &&
    register_kernel<AveragePoolGradient, 3>("FlexAvgPool3DGrad", kTraits) &&
    register_kernel<DenseFilterGradient, 2>("FlexConv2DBackpropFilter", kTraits) &&
    register_kernel<DenseFilterGradient, 3>("FlexConv3DBackpropFilterV2", kTraits) &&
    register_kernel<DepthwiseFilterGradient>("FlexDepthwiseConv2dNativeBackpropFilter", kTraits) &&
    register_kernel<ExtractPatches>("FlexExtractImagePatches", {.types = kernels::kWholeByteTypes, .custom = true});

}  // namespace
}  // namespace fastlite::flex
