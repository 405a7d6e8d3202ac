#include "ir/padding.h"

namespace fastlite::ir {
namespace {

bool fills_with_zeros(const Op& padding) {
  if (padding.inputs.size() < 2 || padding.inputs[1] == nullptr) return true;
  const Tensor& fill = padding.input(1);
  return fill.constant && fill.type == DType::kFloat32 &&
         *reinterpret_cast<const float*>(fill.constant->bytes().get()) == 0;
}

}  // namespace

std::pair<Window*, Window*> windows_of(Op& op) {
  if (auto* conv = std::get_if<Conv>(&op.attributes)) return {&conv->y, &conv->x};
  if (auto* conv = std::get_if<DepthwiseConv>(&op.attributes)) return {&conv->y, &conv->x};
  return {};
}

std::optional<Op> absorb_padding(const Op& padding, Op convolution) {
  const auto* pad = padding.as<Pad>();
  const auto [y, x] = windows_of(convolution);
  if (pad == nullptr || y == nullptr || pad->kind != Pad::Kind::kConstant || !fills_with_zeros(padding) ||
      pad->before[0] + pad->after[0] + pad->before[3] + pad->after[3] != 0) {
    return std::nullopt;
  }
  for (const auto& [window, axis] : {std::pair{y, 1}, std::pair{x, 2}}) {
    window->before += pad->before[axis];
    window->after += pad->after[axis];
    // Every output must still touch the image.
    if (window->before >= window->extent() || window->after >= window->extent()) return std::nullopt;
  }
  convolution.inputs[0] = &padding.input();
  return convolution;
}

}  // namespace fastlite::ir
