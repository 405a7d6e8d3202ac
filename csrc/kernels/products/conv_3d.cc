#include <algorithm>
#include <array>
#include <cstring>

#include "compute/movement/strided_copy.h"
#include "compute/reduction/accumulate.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"
#include "kernels/support/weighted_kernel.h"
#include "steps/inner_step.h"

// Both operators run as their two-dimensional forms, with the filter's depth folded into the channels.
namespace fastlite::kernels {
namespace {

enum Axis { kBatch, kDepth, kHeight, kWidth, kChannels, kRank };

// Slices are taken together up to this many bytes, so that small ones still make large products.
constexpr int64_t kBytesPerRun = 256 << 10;

class Conv3dBase : public WeightedKernel {
 protected:
  // The numbers are positions among the inputs.
  Conv3dBase(const Node& node, int input, int filter, int bias)
      : input_(input), filter_(filter), bias_(bias), clamp_(fused_clamp(node)) {}

  // The axes are the filter's, for the two counts of channels.
  void check(const Node& node, int input_axis, int output_axis) const {
    node.expect_counts(bias_, bias_ + 1, 1);
    const Tensor& input = node.input(input_);
    const Tensor& filter = node.input(filter_);
    expect_type(input, {DType::kFloat32}, "the input");
    expect_same_type(input, filter);
    expect_same_type(input, node.output());
    expect_rank(input, kRank, "the input");
    expect_rank(filter, kRank, "the filter");
    FL_CHECK(filter.shape[input_axis] == input.shape[kChannels] && filter.elements() > 0, "a filter of shape ",
             filter.shape, " does not fit an input of shape ", input.shape);
    if (const Tensor* bias = node.optional_input(bias_)) {
      expect_same_type(input, *bias);
      FL_CHECK(bias->elements() == filter.shape[output_axis], "the bias has shape ", bias->shape, "; expected ",
               filter.shape[output_axis], " values");
    }
  }

  // Sets the windows that slide over a volume, and returns the shape of their positions.
  Shape slide_over(const Node& node, const Shape& volume) {
    const model::Options& options = node.options();
    const Shape& filter = node.input(filter_).shape;
    Shape positions{volume[kBatch]};
    for (const auto& [axis, letter] : {std::pair{kDepth, "d"}, {kHeight, "h"}, {kWidth, "w"}}) {
      const Sliding sliding =
          slide(volume[axis], filter[axis - 1], options.integer(text("stride_", letter)),
                options.integer(text("dilation_", letter, "_factor")), options.enumerator("padding") == "SAME");
      windows_[axis] = sliding;
      positions.push_back(sliding.outputs);
    }
    positions.push_back(filter[kChannels]);
    return positions;
  }

  // The slice of the volume that a tap of a position reads, counting both across the batch; -1 in the padding.
  int64_t slice_under(int64_t position, int tap, const Shape& positions, const Shape& volume) const {
    const Window& window = windows_[kDepth];
    const int64_t depth = position % positions[kDepth] * window.stride - window.before + int64_t{tap} * window.dilation;
    return depth >= 0 && depth < volume[kDepth] ? position / positions[kDepth] * volume[kDepth] + depth : -1;
  }

  // The filter with its axes in that order, under the given shape.
  ir::Tensor permuted_filter(const Node& node, const ir::PerAxis& order, const Shape& shape) {
    ir::Tensor result = steps::transposed_constant(*weights(node, filter_), order, kRank);
    result.shape = shape;
    return result;
  }

  // The tensor that holds, for some positions, each pixel's taps side by side.
  ir::Tensor stacked_taps(const Shape& positions, const Shape& volume) {
    ir::Tensor stack =
        steps::made_up(DType::kFloat32, {1, volume[kHeight], volume[kWidth], int64_t{taps()} * volume[kChannels]});
    const int64_t count = positions.elements(kBatch, kHeight);
    const auto slice_bytes = static_cast<int64_t>(std::max<size_t>(bytes_of(stack), 1));
    for (together_ = std::clamp<int64_t>(kBytesPerRun / slice_bytes, 1, count); count % together_ != 0;) --together_;
    stack.shape.set(0, together_);
    return stack;
  }

  ir::Tensor slices_of(const Shape& shape) const {
    return steps::made_up(DType::kFloat32, {together_, shape[kHeight], shape[kWidth], shape[kChannels]});
  }

  size_t lay_out(const ir::Tensor& stack) {
    step_scratch_ = round_up(bytes_of(stack), kAlignment);
    return step_scratch_ + step_.scratch_bytes();
  }

  int taps() const { return windows_[kDepth].size; }

  int input_;
  int filter_;
  int bias_;
  FloatRange clamp_;
  std::array<Window, kChannels> windows_;  // by axis
  int64_t together_ = 1;                   // slices in one run of the step
  steps::InnerStep step_;
  size_t step_scratch_ = 0;  // after the stack
};

// The filter is [depth, height, width, inputs, outputs].
class Conv3d final : public Conv3dBase {
 public:
  explicit Conv3d(const Node& node) : Conv3dBase(node, 0, 1, 2) {}

  void infer(Node& node) override {
    check(node, 3, 4);
    node.output().shape = slide_over(node, node.input().shape);
  }

 private:
  size_t pack(const Node& node) override {
    const Shape& output = node.output().shape;
    if (output.elements() == 0) return 0;
    const ir::Tensor stack = stacked_taps(output, node.input().shape);
    const ir::Tensor filter = permuted_filter(
        node, {4, 1, 2, 0, 3}, {output[kChannels], windows_[kHeight].size, windows_[kWidth].size, stack.shape[3]});
    const ir::Tensor slices = slices_of(output);
    const ir::Conv conv{windows_[kHeight], windows_[kWidth], 1, clamp_};
    step_ = {{conv, {&stack, &filter, weights(node, bias_)}, {&slices}}, {.threads = node.pool().threads()}};
    return lay_out(stack);
  }

  void run(Node& node) override {
    const Tensor& input = node.input();
    const Tensor& output = node.output();
    if (output.elements() == 0) return;
    const int64_t pixels = input.shape.elements(kHeight, kChannels);
    const int64_t pixel_bytes = input.shape[kChannels] * sizeof(float);
    for (int64_t first = 0; first < output.shape.elements(kBatch, kHeight); first += together_) {
      node.pool().split(together_ * pixels, divide_up(compute::kBytesPerCopyTask, pixel_bytes * taps()),
                        [&](int64_t begin, int64_t end, int /*thread*/) { stack_pixels(node, first, begin, end); });
      step_.run({node.scratch()}, output.as<float>() + first * output.shape.elements(kHeight, kRank),
                node.scratch() + step_scratch_, node.pool());
    }
  }

  // Fills the pixels [begin, end) of the stack that starts at the output slice `first`.
  void stack_pixels(const Node& node, int64_t first, int64_t begin, int64_t end) const {
    const Tensor& input = node.input();
    const int64_t pixels = input.shape.elements(kHeight, kChannels);
    const int64_t run = input.shape[kChannels] * sizeof(float);
    for (int64_t count = 0; begin < end; begin += count) {
      count = std::min(end - begin, pixels - begin % pixels);
      for (int tap = 0; tap < taps(); ++tap) {
        const int64_t slice = slice_under(first + begin / pixels, tap, node.output().shape, input.shape);
        std::byte* to = node.scratch() + (begin * taps() + tap) * run;
        if (slice < 0) {
          compute::fill_runs({}, to, count, taps() * run, run);
        } else {
          compute::copy_runs(input.data + (slice * pixels + begin % pixels) * run, to, {count, run, taps() * run}, run);
        }
      }
    }
  }
};

// The filter is [depth, height, width, outputs, inputs].
class Conv3dTranspose final : public Conv3dBase {
 public:
  explicit Conv3dTranspose(const Node& node) : Conv3dBase(node, 2, 1, 3) {}

  void infer(Node& node) override {
    check(node, 4, 3);
    if (!node.require_values({0})) return;
    const Shape shape = shape_from(node.input(0), "the output shape");
    const Shape& filter = node.input(filter_).shape;
    FL_CHECK(
        shape.rank() == kRank && shape[kChannels] == filter[3] && slide_over(node, shape) == node.input(input_).shape,
        "the output shape ", shape, " does not fit an input of shape ", node.input(input_).shape,
        " and a filter of shape ", filter);
    node.output().shape = shape;
  }

 private:
  size_t pack(const Node& node) override {
    const Shape& input = node.input(input_).shape;
    if (input.elements() == 0) return 0;
    const ir::Tensor stack = stacked_taps(input, node.output().shape);
    const ir::Tensor filter = permuted_filter(
        node, {0, 3, 1, 2, 4}, {stack.shape[3], windows_[kHeight].size, windows_[kWidth].size, input[kChannels]});
    const ir::Tensor slices = slices_of(input);
    const ir::TransposeConv conv{windows_[kHeight], windows_[kWidth], {}};
    step_ = {{conv, {&slices, &filter, nullptr}, {&stack}}, {.threads = node.pool().threads()}};
    return lay_out(stack);
  }

  void run(Node& node) override {
    const Tensor& input = node.input(input_);
    const Tensor& output = node.output();
    const int64_t pixel_bytes = output.shape[kChannels] * sizeof(float);
    if (const Tensor* bias = node.optional_input(bias_)) {
      compute::copy_runs(bias->data, output.data, {output.shape.elements(kBatch, kChannels), 0, pixel_bytes},
                         pixel_bytes);
    } else {
      std::memset(output.data, 0, output.bytes);
    }
    const int64_t pixels = output.shape.elements(kHeight, kChannels);
    const compute::CopyAxes axes{{pixels, taps() * pixel_bytes, pixel_bytes},
                                 {output.shape[kChannels], sizeof(float), sizeof(float)}};
    const int64_t positions = input.elements() == 0 ? 0 : input.shape.elements(kBatch, kHeight);
    for (int64_t first = 0; first < positions; first += together_) {
      step_.run({input.as<float>() + first * input.shape.elements(kHeight, kRank)}, node.scratch(),
                node.scratch() + step_scratch_, node.pool());
      for (int64_t i = 0; i < together_; ++i) {
        for (int tap = 0; tap < taps(); ++tap) {
          const int64_t slice = slice_under(first + i, tap, input.shape, output.shape);
          if (slice < 0) continue;
          sum_.run(node.scratch() + (i * pixels * taps() + tap) * pixel_bytes,
                   output.data + slice * pixels * pixel_bytes, axes);
        }
      }
    }
    if (clamp_ == FloatRange{}) return;
    for (float& value : output.values<float>()) value = std::clamp(value, clamp_.min, clamp_.max);
  }

  compute::Accumulator sum_{DType::kFloat32, compute::Combine::kAdd};
};

const bool kRegistered = register_kernel<Conv3d>("CONV_3D", {.types = "float32"}) &&
                         register_kernel<Conv3dTranspose>("CONV_3D_TRANSPOSE", {.types = "float32"});

}  // namespace
}  // namespace fastlite::kernels
