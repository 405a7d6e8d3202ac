#include "steps/gemm/int16_step.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "compute/gemm/gemm_operands.h"
#include "ir/rearranged.h"
#include "steps/gemm/product_step.h"
#include "steps/stored_weights.h"

// An int16 is 256 times its high byte plus its low byte. So the product is a sum of two exact products of bytes, or of
// four if the weights are int16 too, and each runs on the dot instructions.
namespace fastlite::steps::gemm {
namespace {

constexpr DType kPlaneType = compute::kDotByteLift != 0 ? DType::kUInt8 : DType::kInt8;

// The low (0) or high (1) bytes of a tensor, as compute::split_bytes makes them.
struct Plane {
  Plane(const ir::Tensor& whole, int index) : tensor{.type = kPlaneType, .shape = whole.shape, .constant = nullptr} {
    const int32_t zero_point = index == 0 ? (whole.zero_point() & 0xFF) - 128 : whole.zero_point() >> 8;
    quantization.scales = {1};
    quantization.zero_points = {zero_point + compute::kDotByteLift};
    tensor.quantization = &quantization;
  }
  Plane(const Plane&) = delete;
  Plane& operator=(const Plane&) = delete;

  Quantization quantization;
  ir::Tensor tensor;
};

std::shared_ptr<const Constant> constant_plane(const ir::Tensor& whole, int index) {
  const ir::Tensor* const source = &whole;
  return ir::rearranged(
      {&source, 1}, index, whole.elements(), [index, count = whole.elements()](auto sources, std::byte* to) {
        const Buffer other(count);
        compute::split_bytes(sources[0], count, index == 0 ? to : other.data(), index == 0 ? other.data() : to);
      });
}

class Int16Step final : public Step {
 public:
  Int16Step(const ir::Op& op, const Geometry& geometry, const Setup& setup)
      : epilogue_(op, setup),
        channels_(geometry.output_channels),
        pixels_(geometry.batch * geometry.y.outputs * geometry.x.outputs),
        bias_size_(optional_bias(op) != nullptr ? element_size(op.input(2).type) : 0),
        inputs_(op.input().elements()) {
    const ir::Tensor& weights = op.input(1);
    const bool wide_weights = weights.type == DType::kInt16;
    if (wide_weights && !weights.constant) weights_ = weights.elements();

    std::array<Plane, 2> weight_planes{Plane(weights, 0), Plane(weights, 1)};
    for (int i = 0; wide_weights && weights.constant && i < 2; ++i) {
      weight_planes[i].tensor.constant = constant_planes_[i] = constant_plane(weights, i);
    }
    const ir::Tensor sums{.type = DType::kInt32, .shape = op.output().shape, .constant = nullptr};
    for (int weight_plane = 0; weight_plane < (wide_weights ? 2 : 1); ++weight_plane) {
      for (int input_plane = 0; input_plane < 2; ++input_plane) {
        const Plane input(op.input(), input_plane);
        const ir::Op part{
            op.attributes, {&input.tensor, wide_weights ? &weight_planes[weight_plane].tensor : &weights}, {&sums}};
        parts_.push_back(std::make_unique<ProductStep>(part, geometry, setup, Fusion{}));
        part_bytes_ = std::max(part_bytes_, parts_.back()->scratch_bytes());
      }
    }
  }

  size_t scratch_bytes() const override {
    return part_bytes_ + 2 * padded(inputs_) + 2 * padded(weights_) + parts_.size() * sums_bytes();
  }
  bool reads(size_t input) const override { return input != 1 || parts_[0]->reads(1); }

  void run(const ir::Arguments& arguments) override {
    std::byte* inputs = arguments.scratch + part_bytes_;
    std::byte* weights = inputs + 2 * padded(inputs_);
    std::byte* sums = weights + 2 * padded(weights_);
    compute::split_bytes(arguments.input<std::byte>(0), inputs_, inputs, inputs + padded(inputs_));
    compute::split_bytes(arguments.input<std::byte>(1), weights_, weights, weights + padded(weights_));
    for (size_t i = 0; i < parts_.size(); ++i) {
      const std::array<const void*, 2> operands{
          inputs + i % 2 * padded(inputs_), weights_ > 0 ? weights + i / 2 * padded(weights_) : arguments.inputs[1]};
      void* const output = sums + i * sums_bytes();
      parts_[i]->run({operands, {&output, 1}, arguments.scratch, arguments.pool});
    }
    arguments.pool.split(pixels_, divide_up(8192, channels_),
                         [&](int64_t begin, int64_t end, int /*thread*/) { combine(arguments, sums, {begin, end}); });
  }

 private:
  static size_t padded(int64_t bytes) { return round_up<size_t>(bytes + kReadSlack, kAlignment); }
  size_t sums_bytes() const { return padded(pixels_ * channels_ * 4); }

  void combine(const ir::Arguments& arguments, const std::byte* sums, Interval pixels) const {
    constexpr int kPixels = 8;
    constexpr int kChannels = 64;
    const compute::Destination to = epilogue_.destination(arguments);
    int64_t totals[kPixels][kChannels];
    int64_t bias[kChannels]{};
    for (int channel = 0; channel < channels_; channel += kChannels) {
      const int channels = std::min(channels_ - channel, kChannels);
      if (bias_size_ == sizeof(int64_t)) std::copy_n(arguments.input<int64_t>(2) + channel, channels, bias);
      if (bias_size_ == sizeof(int32_t)) std::copy_n(arguments.input<int32_t>(2) + channel, channels, bias);
      for (int64_t first = pixels.begin; first < pixels.end; first += kPixels) {
        const int count = static_cast<int>(std::min<int64_t>(pixels.end - first, kPixels));
        for (int pixel = 0; pixel < count; ++pixel) {
          std::copy_n(bias, channels, totals[pixel]);
          for (size_t i = 0; i < parts_.size(); ++i) {
            const auto* part = reinterpret_cast<const int32_t*>(sums + i * sums_bytes());
            compute::add_shifted(part + (first + pixel) * channels_ + channel, channels, 8 * (i % 2 + i / 2),
                                 totals[pixel]);
          }
        }
        compute::finish_wide_block(epilogue_.get(), {totals, kChannels, count, channel, channels},
                                   to.from_pixel(first));
      }
    }
  }

  Epilogue epilogue_;
  int channels_;
  int64_t pixels_;
  size_t bias_size_;  // 0 for no bias
  int64_t inputs_;
  int64_t weights_ = 0;                                             // that are split at each run
  std::array<std::shared_ptr<const Constant>, 2> constant_planes_;  // held, so that other plans find their packed forms
  std::vector<std::unique_ptr<ProductStep>> parts_;
  size_t part_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_int16_step(const ir::Op& op, const Geometry& geometry, const Setup& setup,
                                      const Fusion& fusion) {
  FL_CHECK(!fusion.table && fusion.residual == nullptr, "nothing can be fused into a product of int16 inputs");
  return std::make_unique<Int16Step>(op, geometry, setup);
}

}  // namespace fastlite::steps::gemm
