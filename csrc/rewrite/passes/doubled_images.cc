// A window on an image whose pixels were doubled meets most of them twice along each axis. With those taps added up
// beforehand it is a transposed convolution of the small image, in which a 3x3 filter takes 4 products in place of 9.

#include <span>
#include <utility>

#include "ir/rearranged.h"
#include "rewrite/match.h"
#include "rewrite/passes.h"

namespace fastlite::rewrite {
namespace {

bool doubles_pixels(const Stage* stage) {
  const auto* resize = as<ir::Resize>(stage);
  return resize != nullptr && resize->kind == ir::Resize::Kind::kNearest && !resize->align_corners &&
         stage->output().shape[1] == int64_t{2} * stage->input().shape[1] &&
         stage->output().shape[2] == int64_t{2} * stage->input().shape[2];
}

// On a doubled image, both kinds of mirror then repeat the edge.
bool mirrors_one_pixel(const Stage* stage) {
  const auto* pad = as<ir::Pad>(stage);
  constexpr ir::PerAxis kBorder{0, 1, 1, 0};
  return pad != nullptr && pad->kind != ir::Pad::Kind::kConstant && pad->before == kBorder && pad->after == kBorder;
}

bool is_plain_float_convolution(const Stage& stage) {
  const auto* conv = stage.as<ir::Conv>();
  const auto is_plain = [](const Window& window) {
    return window.size > 1 && window.stride == 1 && window.dilation == 1 && window.before < window.size;
  };
  return conv != nullptr && conv->groups == 1 && is_plain(conv->y) && is_plain(conv->x) &&
         stage.input().type == DType::kFloat32 && stage.input(1).type == DType::kFloat32 && stage.input(1).constant &&
         stage.input().elements() > 0 && stage.output().elements() > 0;
}

// Reversed, and one tap longer along both axes.
const Tensor* merge_taps(Graph& graph, const Tensor* weights) {
  const Shape stored = weights->shape;
  const Shape merged{stored[0], stored[1] + 1, stored[2] + 1, stored[3]};
  const auto merge = [=](std::span<const std::byte* const> sources, std::byte* result) {
    const auto* from = reinterpret_cast<const float*>(sources[0]);
    const int64_t depth = stored[3];
    for (int64_t tap = 0; tap < stored.elements(0, 3); ++tap, from += depth) {
      const int64_t row = tap / stored[2];
      const int64_t y = row / stored[1] * merged[1] + stored[1] - 1 - row % stored[1];
      const int64_t x = stored[2] - 1 - tap % stored[2];
      for (int place = 0; place < 4; ++place) {
        float* to = reinterpret_cast<float*>(result) + ((y + place / 2) * merged[2] + x + place % 2) * depth;
        for (int64_t k = 0; k < depth; ++k) to[k] += from[k];
      }
    }
  };
  auto constant = ir::rearranged({&weights, 1}, stored, byte_size(DType::kFloat32, merged), merge);
  return graph.make_tensor({-1, DType::kFloat32, merged, weights->quantization, std::move(constant)});
}

void convolve_before_doubling(Graph& graph, Stage& stage) {
  if (!is_plain_float_convolution(stage) || graph.only_reader(stage.input()) == nullptr) return;
  const ir::Conv conv = *stage.as<ir::Conv>();
  Stage* resize = graph.writer(stage.input());
  Stage* mirror = nullptr;
  if (mirrors_one_pixel(resize) && conv.y == Window{conv.y.size} && conv.x == Window{conv.x.size} &&
      graph.only_reader(resize->input()) != nullptr) {
    mirror = std::exchange(resize, graph.writer(resize->input()));
  }
  if (!doubles_pixels(resize)) return;

  const Tensor* image = &resize->input();
  if (mirror != nullptr) {
    const Shape& shape = image->shape;
    const Tensor* bordered = graph.make_tensor(*image, {shape[0], shape[1] + 2, shape[2] + 2, shape[3]});
    ir::Pad pad = *mirror->as<ir::Pad>();
    pad.kind = ir::Pad::Kind::kSymmetric;
    graph.replace({mirror}, Stage({pad, {std::exchange(image, bordered)}, {bordered}}));
  }
  // The small image's border stands for two pixels, of which the mirror made one.
  const int cropped = mirror != nullptr ? 1 : 0;
  const auto transposed = [&](const Window& window) {
    return Window{window.size + 1, 2, 1, window.size - 1 - window.before + cropped,
                  window.size - 1 - window.after + cropped};
  };
  ir::Op op{ir::TransposeConv{transposed(conv.y), transposed(conv.x), conv.clamp}, stage.inputs, stage.outputs};
  op.inputs[0] = image;
  op.inputs[1] = merge_taps(graph, op.inputs[1]);
  graph.replace({resize, &stage}, Stage(std::move(op)));
}

}  // namespace

void fold_doubling_into_filters(Graph& graph) {
  graph.visit([&](Stage& stage) { convolve_before_doubling(graph, stage); });
}

}  // namespace fastlite::rewrite
