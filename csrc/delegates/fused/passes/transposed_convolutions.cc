#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"
#include "compute/copy.h"
#include "compute/cpu.h"
#include "delegates/fused/passes.h"
#include "ir/rearranged.h"
#include "steps/weights.h"

namespace fastlite::fused {
namespace {

// Whether each input pixel alone makes a square block of the output.
bool makes_blocks(const Stage& stage) {
  const auto* conv = stage.as<ir::TransposeConv>();
  if (conv == nullptr) return false;
  const int block = conv->y.size;
  const auto tiles = [&](const ir::Window& window, int axis) {
    return window.size == block && window.stride == block && window.dilation == 1 && window.before == 0 &&
           stage.output().shape[axis] == int64_t{block} * stage.input().shape[axis];
  };
  return block > 1 && tiles(conv->y, 1) && tiles(conv->x, 2);
}

// Hybrid convolutions are left out, since the two operators quantize their inputs by different rules.
bool has_plain_constants(const Stage& stage) {
  const Tensor* bias = steps::optional_bias(stage.op);
  const DType type = stage.input(1).type;
  return (type == DType::kFloat32 || is_8bit(type)) && stage.input().type == type && stage.output().type == type &&
         stage.input(1).constant && (bias == nullptr || bias->constant);
}

// A constant with its first axis repeated for each place in a block. The weights of a place start `place_bytes` after
// those of the one before.
const Tensor* for_each_place(Graph& graph, const Tensor* constant, Shape shape, int places, int64_t place_bytes) {
  const int64_t channels = shape[0];
  const auto bytes = static_cast<int64_t>(byte_size(constant->type, shape)) / channels;
  const int64_t pitch = std::max(bytes, place_bytes * places);
  const auto gather = [=](std::span<const std::byte* const> sources, std::byte* to) {
    compute::copy_plane(sources[0], to, {places, place_bytes, channels * bytes}, {channels, pitch, bytes}, bytes);
  };
  Quantization quantization = *constant->quantization;
  if (const size_t count = quantization.scales.size(); count > 1) {
    for (size_t i = count; i < count * places; ++i) {
      quantization.scales.push_back(quantization.scales[i - count]);
      quantization.zero_points.push_back(quantization.zero_points[i - count]);
    }
  }
  shape.set(0, shape[0] * places);
  return graph.make_tensor(
      {-1, constant->type, shape, graph.make_quantization(std::move(quantization)),
       ir::rearranged({&constant, 1}, text("places ", places, " ", channels), bytes * shape[0], gather)});
}

void widen(Graph& graph, Stage& stage) {
  const Shape& input = stage.input().shape;
  const int channels = stage.output().shape[3];
  const ir::TransposeConv& conv = *stage.as<ir::TransposeConv>();
  const int places = conv.y.size * conv.x.size;
  const auto depth_bytes = static_cast<int64_t>(input[3] * element_size(stage.input().type));
  const Tensor* weights = for_each_place(graph, stage.inputs[1], {channels, 1, 1, input[3]}, places, depth_bytes);
  const Tensor* bias = steps::optional_bias(stage.op);
  if (bias != nullptr) bias = for_each_place(graph, bias, {channels}, places, 0);
  const Tensor* blocks = graph.make_tensor(stage.output(), {input[0], input[1], input[2], places * channels});
  const ir::Op product{ir::Conv{{}, {}, 1, conv.clamp}, {stage.inputs[0], weights, bias}, {blocks}};
  const ir::Op spread{ir::DepthToSpace{conv.y.size}, {blocks}, stage.outputs};
  graph.add(Stage(spread), graph.replace({&stage}, Stage(product))).name = "DEPTH_TO_SPACE";
}

}  // namespace

void widen_transposed_convolutions(Graph& graph) {
  const int lanes = compute::cpu().vector_bytes / 4;
  graph.visit([&](Stage& stage) {
    if (makes_blocks(stage) && has_plain_constants(stage) && stage.input().elements() > 0 &&
        stage.output().elements() > 0 && stage.output().shape[3] <= lanes / 2) {
      widen(graph, stage);
    }
  });
}

}  // namespace fastlite::fused
