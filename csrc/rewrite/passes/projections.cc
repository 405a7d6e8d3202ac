#include "steps/gemm/projections.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "compute/simd/cpu.h"
#include "rewrite/match.h"
#include "rewrite/passes.h"
#include "steps/stored_weights.h"

namespace fastlite::rewrite {
namespace {

using steps::gemm::Layer;

// Smaller layers gain nothing from company.
constexpr int64_t kFewestWeights = 1 << 12;
constexpr int kFewestChannels = 16;
// More rows than this take longer to multiply than their weights do to read.
constexpr int64_t kMostStreamingRows = 4;

std::optional<Layer> layer_of(const Stage* stage) {
  const auto* fused = stage != nullptr ? std::get_if<Fused>(&stage->work) : nullptr;
  if (stage == nullptr || (fused == nullptr && stage->lowered() == nullptr)) return std::nullopt;
  const ir::Op& op = stage->op();
  const auto* product = op.as<ir::FullyConnected>();
  if (product == nullptr || op.input().type != DType::kFloat32 || op.output().elements() == 0) return std::nullopt;
  const Tensor& weights = op.input(1);
  const Tensor* bias = steps::optional_bias(op);
  // Layers on images are left to run in bands.
  const bool is_image = op.input().shape.rank() == 4 && op.input().shape[1] > 1;
  if (is_image || !weights.constant || (bias != nullptr && !bias->constant) || weights.elements() < kFewestWeights ||
      std::min(weights.shape[0], weights.shape[1]) < kFewestChannels) {
    return std::nullopt;
  }
  return Layer{op, fused != nullptr ? fused->fusion : steps::Fusion{}};
}

std::optional<compute::DynamicRule> quantization_of(const Layer& layer) {
  if (element_bits(layer.op.input(1).type) > 8) return std::nullopt;
  return steps::dynamic_rule(layer.op, steps::Rounding::kXnnpack);
}

// Whether two layers present their input in the same way. One with a residual might wait for the other.
bool can_share_input(const Layer& a, const Layer& b) {
  return a.op.inputs[0] == b.op.inputs[0] && a.op.input(1).shape[1] == b.op.input(1).shape[1] &&
         quantization_of(a) == quantization_of(b) && a.fusion.residual == nullptr && b.fusion.residual == nullptr;
}

// Whether two weight matrices will be cut into the same panels.
bool are_alike(const Tensor& a, const Tensor& b) {
  if (a.narrow && b.narrow) return are_alike(*a.narrow, *b.narrow);
  return !a.narrow && !b.narrow && a.shape == b.shape && a.type == b.type &&
         a.quantization->block_size == b.quantization->block_size && a.quantization->axis == b.quantization->axis &&
         a.quantization->scales.size() == b.quantization->scales.size();
}

void replace(Graph& graph, const std::vector<Stage*>& stages, steps::gemm::Projections projections, Tensors outputs) {
  Tensors inputs{projections.layers[0].op.inputs[0]};
  for (Layer& layer : projections.layers) {
    layer.op.inputs.resize(3);
    inputs.insert(inputs.end(), {layer.op.inputs[1], layer.op.inputs[2], layer.fusion.residual});
  }
  const bool gated = projections.gate.has_value();
  const auto build = [projections = std::move(projections)](const steps::Setup& setup) {
    return steps::gemm::compile_projections(projections, setup);
  };
  Stage stage(std::move(inputs), std::move(outputs), build);
  if (stages.size() > 1) stage.name = gated ? "GATED_PROJECTIONS" : "PROJECTIONS";
  graph.replace(stages, std::move(stage));
}

struct Activation {
  compute::Gate gate;
  const Tensor* input;
  std::vector<Stage*> stages;
};

Activation activation_behind(const Graph& graph, const Tensor& output) {
  Stage* stage = graph.writer(output);
  if (is(stage, UnaryKind::kGelu)) return {compute::Gate::kGelu, stage->inputs[0], {stage}};
  if (is(stage, UnaryKind::kGeluTanh)) return {compute::Gate::kGeluTanh, stage->inputs[0], {stage}};
  if (is(stage, BinaryKind::kMul)) {
    for (const Tensor* factor : stage->inputs) {
      Stage* logistic = graph.writer(*factor);
      if (is(logistic, UnaryKind::kLogistic) && logistic->inputs[0] == &other_input(*stage, *factor)) {
        return {compute::Gate::kSilu, logistic->inputs[0], {logistic, stage}};
      }
    }
  }
  return {compute::Gate::kLinear, &output, {}};
}

void fuse_gate(Graph& graph, Stage& product, bool streams) {
  if (!is(&product, BinaryKind::kMul) || product.inputs[0] == product.inputs[1]) return;
  for (const Tensor* gated : product.inputs) {
    auto [gate, input, stages] = activation_behind(graph, *gated);
    const Tensor& other = other_input(product, *gated);
    const std::optional<Layer> gates = layer_of(graph.writer(*input));
    const std::optional<Layer> values = layer_of(graph.writer(other));
    if (!gates || !values || input == &other || input->shape != other.shape || !can_share_input(*gates, *values) ||
        !are_alike(gates->op.input(1), values->op.input(1))) {
      continue;
    }
    stages.insert(stages.begin(), graph.writer(*input));
    stages.insert(stages.end(), {graph.writer(other), &product});
    const auto is_needed = [&](const Stage* stage) {
      return stage != &product && !graph.is_private_to(stage->output(), stages);
    };
    if (std::ranges::any_of(stages, is_needed)) continue;
    return replace(graph, stages, {{*gates, *values}, gate, streams}, product.outputs);
  }
}

// A decoder's cross attention projects one input for all its layers, and converters put those first. Their results
// would leave the caches, so each waits for its reader.
void delay_far_projections(Graph& graph) {
  constexpr size_t kMostTogether = 3;  // queries, keys and values
  graph.visit([&](Stage& stage) {
    if (!layer_of(&stage) || bytes_of(stage.output()) < compute::cpu().l2_bytes / 2) return;
    const Stage* reader = graph.only_reader(stage.output());
    if (reader != nullptr && graph.readers(stage.input()).size() > kMostTogether) {
      stage.position = reader->position;
    }
  });
}

// Only layers that run one after another are joined, so that no output waits long for its readers.
void fuse_siblings(Graph& graph, bool streams) {
  std::vector<Stage*> stages;
  std::vector<Layer> layers;
  const auto finish_group = [&] {
    Tensors outputs;
    for (const Stage* stage : stages) outputs.push_back(stage->outputs[0]);
    const bool waits =
        streams && stages.size() == 1 && outputs[0]->elements() <= kMostStreamingRows * outputs[0]->shape.from_end(0);
    if (stages.size() > 1 || waits) replace(graph, stages, {layers, std::nullopt, streams}, std::move(outputs));
    stages.clear();
    layers.clear();
  };
  for (Stage* stage : graph.sorted()) {
    std::optional<Layer> layer = layer_of(stage);
    if (!layer) continue;
    if (!layers.empty() && !can_share_input(layers[0], *layer)) finish_group();
    stages.push_back(stage);
    layers.push_back(std::move(*layer));
  }
  finish_group();
}

}  // namespace

void fuse_projections(Graph& graph) {
  size_t weight_bytes = 0;
  graph.visit([&](const Stage& stage) {
    if (layer_of(&stage)) weight_bytes += bytes_of(stage.input(1));
  });
  if (weight_bytes == 0) return;
  const bool streams = weight_bytes > 4 * compute::cpu().l2_bytes;
  graph.visit([&](Stage& stage) { fuse_gate(graph, stage, streams); });
  delay_far_projections(graph);
  fuse_siblings(graph, streams);
}

}  // namespace fastlite::rewrite
