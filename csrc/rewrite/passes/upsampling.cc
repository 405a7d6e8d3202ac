#include <algorithm>
#include <span>
#include <utility>

#include "ir/rearranged.h"
#include "rewrite/match.h"
#include "rewrite/passes.h"
#include "steps/image/resize.h"
#include "steps/stored_weights.h"

namespace fastlite::rewrite {
namespace {

// With fewer input channels, a convolution costs less than the passes over its result that moving it may add.
constexpr int kFewestChannels = 16;
// Each part that leaves a concatenation copies the weights of the others.
constexpr size_t kMostParts = 16;

int64_t pixels_of(const Tensor& image) { return image.shape.elements(1, 3); }

// The stage that writes the tensor, if it at least doubles an image's pixels.
Stage* upsampler_of(const Graph& graph, const Tensor& tensor) {
  Stage* stage = graph.writer(tensor);
  if (!is<ir::Resize>(stage) || tensor.elements() == 0) return nullptr;
  return pixels_of(tensor) >= 2 * pixels_of(stage->input()) && same_encoding(stage->input(), tensor) ? stage : nullptr;
}

bool only_copies(const Stage& resize) {
  return resize.as<ir::Resize>()->kind == ir::Resize::Kind::kNearest || pixels_of(resize.input()) == 1;
}

// Hybrid convolutions are left out, since each pixel depends on the range of the whole input.
bool is_pointwise(const Stage& stage) {
  const auto* conv = stage.as<ir::Conv>();
  if (conv == nullptr || conv->y != Window{} || conv->x != Window{} || conv->groups != 1) return false;
  const Tensor& weights = stage.input(1);
  const bool floats = stage.input().type == DType::kFloat32 && weights.type == DType::kFloat32;
  return weights.constant && stage.output().elements() > 0 &&
         (floats || (is_8bit(stage.input().type) && is_8bit(weights.type) && is_8bit(stage.output().type)));
}

// A tensor like `like`, with the pixels of `image`.
const Tensor* with_pixels_of(Graph& graph, const Tensor& like, const Tensor& image) {
  return graph.make_tensor(like, {image.shape[0], image.shape[1], image.shape[2], like.shape[3]});
}

// Runs a stage that takes each pixel on its own before the resize that it follows.
void swap_with_resize(Graph& graph, Stage& resize, Stage& stage) {
  ir::Op first = stage.op();
  first.inputs[0] = &resize.input();
  first.outputs = {with_pixels_of(graph, stage.output(), resize.input())};
  ir::Op second{resize.op().attributes, first.outputs, stage.outputs};
  // Interpolating one pixel only copies it, and nearest neighbours take every type that the stage may give.
  if (only_copies(resize)) std::get<ir::Resize>(second.attributes).kind = ir::Resize::Kind::kNearest;
  // Interpolation commutes only with what is linear.
  const FloatRange clamp =
      only_copies(resize) ? FloatRange{} : std::exchange(std::get<ir::Conv>(first.attributes).clamp, {});
  if (clamp != FloatRange{}) second.outputs = {graph.make_tensor(stage.output(), stage.output().shape)};
  const ir::Op third{ir::Unary{ir::Unary::Kind::kClamp, clamp}, second.outputs, stage.outputs};

  graph.replace({&stage}, Stage(std::move(first)));
  const Stage& resized = graph.replace({&resize}, Stage(std::move(second)));
  if (clamp != FloatRange{}) graph.add(Stage(third), resized);
}

// The weights of a pointwise convolution that meet the channels [first, first + count), or else all the others.
const Tensor* select_weights(Graph& graph, const Tensor& weights, int first, int count, bool others) {
  const size_t size = element_size(weights.type);
  const size_t row = weights.shape[3] * size;
  const size_t rows = weights.shape[0];
  const size_t begin = first * size;
  const size_t end = begin + count * size;
  const auto select = [=](std::span<const std::byte* const> sources, std::byte* to) {
    for (const std::byte* from = sources[0]; from < sources[0] + rows * row; from += row) {
      to = others ? std::copy(from + end, from + row, std::copy(from, from + begin, to))
                  : std::copy(from + begin, from + end, to);
    }
  };
  Tensor selected = weights;
  selected.shape.set(3, others ? weights.shape[3] - count : count);
  const Tensor* source = &weights;
  selected.constant =
      ir::rearranged({&source, 1}, {others, first, count}, byte_size(selected.type, selected.shape), select);
  return graph.make_tensor(std::move(selected));
}

// Takes one part out of the concatenation that a convolution reads, and convolves it before it is upsampled. Floats are
// then upsampled and added. Integers must be added before they are rounded, so they need the part to be one pixel: its
// sums become the bias. Returns the convolution of the other parts.
Stage& convolve_part_early(Graph& graph, Stage& concat, size_t part, Stage& conv) {
  const Stage& resize = *graph.writer(concat.input(part));
  const Tensor& output = conv.output();
  const Tensor* bias = steps::optional_bias(conv.op());
  const int count = concat.input(part).shape[3];
  int first = 0;
  for (size_t i = 0; i < part; ++i) first += concat.input(i).shape[3];

  ir::Op join = concat.op();
  join.inputs.erase(join.inputs.begin() + static_cast<ptrdiff_t>(part));
  const Tensor* rest = join.inputs[0];
  if (join.inputs.size() > 1) {
    Shape shape = concat.output().shape;
    shape.set(3, shape[3] - count);
    join.outputs = {rest = graph.make_tensor(concat.output(), shape)};
    graph.add(Stage(std::move(join)), concat);
  }
  ir::Op early{ir::Conv{}, {&resize.input(), select_weights(graph, conv.input(1), first, count, false), bias}, {}};
  ir::Op late{
      conv.op().attributes, {rest, select_weights(graph, conv.input(1), first, count, true), nullptr}, {&output}};
  if (output.type == DType::kFloat32) {
    early.outputs = {with_pixels_of(graph, output, resize.input())};
    late.outputs = {graph.make_tensor(output, output.shape)};
  } else {
    early.outputs = {late.inputs[2] =
                         graph.make_tensor({-1, DType::kInt32, {1, 1, 1, output.shape[3]}, &kNoQuantization, nullptr})};
  }
  const FloatRange clamp = conv.as<ir::Conv>()->clamp;
  if (output.type == DType::kFloat32) late.attributes = ir::Conv{};

  Stage& last = graph.replace({&conv}, Stage(late));
  graph.add(Stage(early), last);
  if (output.type == DType::kFloat32) {
    const Tensor* upsampled = graph.make_tensor(output, output.shape);
    graph.add(Stage(ir::Op{resize.op().attributes, early.outputs, {upsampled}}), resize);
    graph.add(Stage(ir::Op{ir::Binary{ir::Binary::Kind::kAdd, clamp}, {late.outputs[0], upsampled}, {&output}}), last);
  }
  graph.absorb_if_unread(concat.output(), last);
  graph.absorb_if_unread(resize.output(), last);
  return last;
}

void split_concatenated_input(Graph& graph, Stage& conv) {
  Stage* concat = graph.writer(conv.input());
  const auto* join = as<ir::Concat>(concat);
  if (join == nullptr || join->axis != 3 || join->stacks || concat->inputs.size() < 2 ||
      concat->inputs.size() > kMostParts || graph.only_reader(conv.input()) == nullptr) {
    return;
  }
  const auto is_plain = [&](const Tensor* part) { return part->elements() > 0 && same_encoding(*part, conv.input()); };
  if (!std::ranges::all_of(concat->inputs, is_plain)) return;
  for (size_t part = 0; part < concat->inputs.size(); ++part) {
    const Stage* resize = upsampler_of(graph, concat->input(part));
    if (resize == nullptr || resize->input().shape[3] < kFewestChannels) continue;
    if (conv.input().type == DType::kFloat32) {
      return split_concatenated_input(graph, convolve_part_early(graph, *concat, part, conv));
    }
    if (resize->input().shape.elements(0, 3) == 1) {
      convolve_part_early(graph, *concat, part, conv);
      return;
    }
  }
}

void join_argmax(Graph& graph, Stage& resize, Stage& argmax) {
  const Tensor& image = resize.output();
  if (argmax.as<ir::Reduce>()->kind != ir::Reduce::Kind::kArgMax || argmax.as<ir::Reduce>()->axes != 1 << 3 ||
      resize.as<ir::Resize>()->kind != ir::Resize::Kind::kBilinear || image.type == DType::kInt16) {
    return;
  }
  const auto build = [op = resize.op(), type = argmax.output().type](const steps::Setup& setup) {
    return steps::compile_resized_argmax(op, type, setup);
  };
  graph.replace({&resize, &argmax}, Stage(resize.inputs, argmax.outputs, build));
}

}  // namespace

void defer_upsampling(Graph& graph) {
  graph.visit([&](Stage& stage) {
    if (stage.inputs.empty() || stage.inputs[0] == nullptr) return;
    Stage* resize = upsampler_of(graph, stage.input());
    if (resize == nullptr || graph.only_reader(stage.input()) == nullptr) {
      if (is_pointwise(stage)) split_concatenated_input(graph, stage);
    } else if (is<ir::Reduce>(&stage)) {
      join_argmax(graph, *resize, stage);
    } else if (is_pointwise(stage) && stage.input().shape[3] >= kFewestChannels) {
      if (only_copies(*resize) || stage.input().type == DType::kFloat32) swap_with_resize(graph, *resize, stage);
    } else if (is<ir::Unary>(&stage) && only_copies(*resize) && element_bits(stage.output().type) >= 8) {
      swap_with_resize(graph, *resize, stage);
    }
  });
}

}  // namespace fastlite::rewrite
