// A transposed convolution is a plain one for each place in a block of stride by stride outputs. With few channels
// or short rows those leave tiles part empty, so they run as one convolution, whose channels are spread over the block.

#include <span>
#include <utility>

#include "compute/movement/strided_copy.h"
#include "compute/simd/cpu.h"
#include "ir/rearranged.h"
#include "rewrite/passes.h"
#include "steps/stored_weights.h"

namespace fastlite::rewrite {
namespace {

constexpr int kFewestRowPixels = 8;

// Whether all places in a block have equally many taps.
bool is_even(const Window& window) { return window.dilation == 1 && window.size % window.stride == 0; }

// Hybrid convolutions are left out, since the two operators quantize their inputs by different rules.
bool has_plain_constants(const Stage& stage) {
  const Tensor* bias = steps::optional_bias(stage.op());
  const DType type = stage.input(1).type;
  return (type == DType::kFloat32 || is_8bit(type)) && stage.input().type == type && stage.output().type == type &&
         stage.input(1).constant && (bias == nullptr || bias->constant);
}

// A constant that is read along `axes` from element `start`, and has the scales of `source` once for each place.
const Tensor* for_each_place(Graph& graph, const Tensor* source, const Shape& shape, const compute::CopyAxes& axes,
                             int64_t start) {
  const auto size = static_cast<int64_t>(element_size(source->type));
  const auto gather = [=](std::span<const std::byte* const> sources, std::byte* to) {
    compute::StridedCopy::into_dense(axes, size).run(sources[0] + start * size, to);
  };
  Quantization quantization = *source->quantization;
  if (const size_t count = quantization.scales.size(); count > 1) {
    const auto repeated = [&]<typename T>(const SharedArray<T>& values) {
      std::vector<T> all(shape[0]);
      for (size_t i = 0; i < all.size(); ++i) all[i] = values[i % count];
      return all;
    };
    quantization.scales = repeated(quantization.scales);
    quantization.zero_points = repeated(quantization.zero_points);
  }
  auto constant = ir::rearranged({&source, 1}, {shape, source->shape}, shape.elements() * size, gather);
  return graph.make_tensor({-1, source->type, shape, graph.make_quantization(std::move(quantization)), constant});
}

// Along one axis, the blocks that hold the outputs, and the window of inputs that makes each.
struct Blocks {
  Blocks(const Window& transposed, int inputs, int outputs)
      : size(transposed.stride),
        cropped(transposed.before % size),
        count(static_cast<int>(divide_up<int64_t>(int64_t{outputs} + cropped, size))),
        window{.size = transposed.size / size} {
    window.before = window.size - 1 - transposed.before / size;
    window.after = count - inputs + transposed.before / size;
  }
  bool is_ordinary() const { return cropped >= 0 && window.before >= 0 && window.after >= 0; }

  int size;
  int cropped;  // places before output 0
  int count;
  Window window;
};

void widen(Graph& graph, Stage& stage, const Blocks& y, const Blocks& x) {
  const Shape& filter = stage.input(1).shape;
  const int64_t batch = stage.input().shape[0];
  const int64_t channels = filter[0];
  const int64_t depth = filter[3];
  const int64_t row = filter[2] * depth;
  const int64_t places = int64_t{y.size} * x.size;

  // The taps of a place are a stride apart, and meet the inputs in reverse.
  const compute::CopyAxes taps{{y.size, row},
                               {x.size, depth},
                               {channels, filter[1] * row},
                               {y.window.size, -y.size * row},
                               {x.window.size, -x.size * depth},
                               {depth, 1}};
  const Tensor* weights =
      for_each_place(graph, stage.inputs[1], {places * channels, y.window.size, x.window.size, depth}, taps,
                     (filter[1] - y.size) * row + (filter[2] - x.size) * depth);
  const Tensor* bias = steps::optional_bias(stage.op());
  if (bias != nullptr) bias = for_each_place(graph, bias, {places * channels}, {{places, 0}, {channels, 1}}, 0);

  const Tensor& output = stage.output();
  const Tensor* last = graph.make_tensor(output, {batch, y.count, x.count, places * channels});
  const ir::Conv conv{y.window, x.window, 1, stage.as<ir::TransposeConv>()->clamp};
  const Stage& product = graph.replace({&stage}, Stage({conv, {stage.inputs[0], weights, bias}, {last}}));
  const auto then = [&](const ir::Attributes& attributes, const Tensor* next) {
    graph.add(Stage({attributes, {std::exchange(last, next)}, {next}}), product);
  };
  then(ir::Reshape{}, graph.make_tensor(output, {batch * y.count, x.count, y.size, x.size * channels}));
  then(ir::Transpose{{0, 2, 1, 3}}, graph.make_tensor(output, {batch * y.count, y.size, x.count, x.size * channels}));
  then(ir::Reshape{},
       graph.make_tensor(output, {batch, int64_t{y.count} * y.size, int64_t{x.count} * x.size, channels}));
  then(ir::Slice{{0, y.cropped, x.cropped, 0}, {1, 1, 1, 1}, output.shape}, &output);
}

}  // namespace

void widen_transposed_convolutions(Graph& graph) {
  const int lanes = compute::cpu().vector_bytes / 4;
  graph.visit([&](Stage& stage) {
    const auto* conv = stage.as<ir::TransposeConv>();
    if (conv == nullptr || !is_even(conv->y) || !is_even(conv->x) || !has_plain_constants(stage)) return;
    const Shape& input = stage.input().shape;
    const Shape& output = stage.output().shape;
    if (input.elements() == 0 || output.elements() == 0) return;
    const bool has_short_rows = input[2] < kFewestRowPixels && conv->x.stride > 1;
    if (output[3] > lanes / 2 && !has_short_rows) return;
    const Blocks y(conv->y, input[1], output[1]);
    const Blocks x(conv->x, input[2], output[2]);
    if (y.is_ordinary() && x.is_ordinary()) widen(graph, stage, y, x);
  });
}

}  // namespace fastlite::rewrite
