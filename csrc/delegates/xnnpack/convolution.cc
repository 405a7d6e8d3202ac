#include <algorithm>

#include "base/error.h"
#include "delegates/xnnpack/operators.h"
#include "delegates/xnnpack/weights.h"
#include "ir/hybrid.h"

namespace fastlite::xnnpack {
namespace {

// Calls create_product with the geometry that convolutions and their transposes share.
template <typename Functions>
Operator create_sliding(const ir::Conv& conv, const ir::Op& op, const Packing& packing, const Functions& creators) {
  const auto& [y, x, groups, clamp] = conv;
  const int inputs = op.input().shape[3];
  const int outputs = op.output().shape[3];
  return create_product(op, clamp, packing, creators, y.before, x.after, y.after, x.before, y.size, x.size, y.stride,
                        x.stride, y.dilation, x.dilation, groups, inputs / groups, outputs / groups, inputs, outputs);
}

void emit_convolution(const ir::Conv& conv, const ir::Op& op, uint32_t flags, Program& program) {
  const Shape& shape = op.input().shape;
  const auto is_pointwise = [](const Window& w) { return w.size == 1 && w.stride == 1 && w.before + w.after == 0; };
  const Packing packing{
      .layout = text(conv.groups, is_pointwise(conv.y) && is_pointwise(conv.x) ? "pointwise" : "windowed"),
      .flags = flags,
      .rereads_source = shape[3] == conv.groups && op.output().shape[3] == conv.groups,
  };
  Operator result =
      create_sliding(conv, op, packing,
                     Creators{xnn_create_convolution2d_nhwc_f32, xnn_create_convolution2d_nhwc_qd8_f32_qc8w,
                              xnn_create_convolution2d_nhwc_qs8_qc8w, xnn_create_convolution2d_nhwc_qu8});

  const auto reshape = [&](auto function) {
    size_t bytes = 0;
    size_t alignment = 0;
    check(function(result, shape[0], shape[1], shape[2], &bytes, &alignment, nullptr, nullptr, program.threads()));
    return program.temporary(bytes);
  };
  const auto add = [&](auto reshape_function, auto setup) {
    const Place workspace = reshape(reshape_function);
    program.add(std::move(result), setup, {workspace, program.place(op.input()), program.place(op.output())});
  };
  switch (numerics(op)) {
    case Numerics::kFloat:
      return add(xnn_reshape_convolution2d_nhwc_f32, xnn_setup_convolution2d_nhwc_f32);
    case Numerics::kInt8:
      return add(xnn_reshape_convolution2d_nhwc_qs8_qc8w, xnn_setup_convolution2d_nhwc_qs8_qc8w);
    case Numerics::kUInt8:
      return add(xnn_reshape_convolution2d_nhwc_qu8, xnn_setup_convolution2d_nhwc_qu8);
    case Numerics::kHybrid:
      const QuantizedRows input = emit_quantize_rows(op.input(), shape[0], program);
      const Place workspace = reshape(xnn_reshape_convolution2d_nhwc_qd8_f32_qc8w);
      return program.add(std::move(result), xnn_setup_convolution2d_nhwc_qd8_f32_qc8w,
                         {workspace, input.values, program.place(op.output()), input.parameters});
  }
}

// How far the output of a transposed convolution reaches past what its inputs touch; negative where it is cropped.
int64_t overhang(const Window& window, const ir::Op& op, int axis) {
  const int64_t touched = int64_t{window.stride} * (op.input().shape[axis] - 1) + window.extent();
  return int64_t{op.output().shape[axis]} + window.before - touched;
}

}  // namespace

std::string decline(const ir::Conv& kind, const ir::Op& op) { return decline_product(op, 0, kind.clamp); }

void emit(const ir::Conv& kind, const ir::Op& op, Program& program) {
  if (ir::is_hybrid_by_pixels(op)) return emit(ir::FullyConnected{kind.clamp}, op, program);
  emit_convolution(kind, op, 0, program);
}

std::string decline(const ir::DepthwiseConv& kind, const ir::Op& op) {
  if (auto reason = decline_product(op, 3, kind.clamp); !reason.empty()) return reason;
  return numerics(op) == Numerics::kHybrid ? "XNNPACK has no dynamic-range depthwise kernel" : "";
}

void emit(const ir::DepthwiseConv& kind, const ir::Op& op, Program& program) {
  emit_convolution({kind.y, kind.x, op.input().shape[3], kind.clamp}, op, XNN_FLAG_DEPTHWISE_CONVOLUTION, program);
}

std::string decline(const ir::TransposeConv& kind, const ir::Op& op) {
  if (kind.y.size < kind.y.stride || kind.x.size < kind.x.stride) {
    return "its filter is shorter than its stride, so XNNPACK would mostly multiply zeros";
  }
  if (op.output().shape[1] < kind.y.stride || op.output().shape[2] < kind.x.stride) {
    return "its output is shorter than its stride, where XNNPACK writes past its tables";
  }
  if (kind.y.before < 0 || kind.x.before < 0 || overhang(kind.y, op, 1) >= kind.y.stride ||
      overhang(kind.x, op, 2) >= kind.x.stride) {
    return "its output reaches a stride or more past its input";
  }
  return decline_product(op, 0, kind.clamp);
}

void emit(const ir::TransposeConv& kind, const ir::Op& op, Program& program) {
  const Shape& shape = op.input().shape;
  const auto extra_rows = static_cast<int>(overhang(kind.y, op, 1));
  const auto extra_columns = static_cast<int>(overhang(kind.x, op, 2));
  ir::Conv geometry{kind.y, kind.x, 1, kind.clamp};
  geometry.y.after = std::max(-extra_rows, 0);
  geometry.x.after = std::max(-extra_columns, 0);
  const Packing packing{.layout = text(kind.y.stride, "x", kind.x.stride, "/", kind.y.dilation, "x", kind.x.dilation),
                        .rereads_source = true};
  Operator result =
      create_sliding(geometry, op, packing,
                     Creators{xnn_create_deconvolution2d_nhwc_f32, xnn_create_deconvolution2d_nhwc_qd8_f32_qc8w,
                              xnn_create_deconvolution2d_nhwc_qs8_qc8w, xnn_create_deconvolution2d_nhwc_qu8});

  const auto reshape = [&](auto function) {
    check(function(result, shape[0], shape[1], shape[2], std::max(extra_rows, 0), std::max(extra_columns, 0), nullptr,
                   nullptr, program.threads()));
  };
  const auto add = [&](auto reshape_function, auto setup) {
    reshape(reshape_function);
    program.add(std::move(result), setup, {program.place(op.input()), program.place(op.output())});
  };
  switch (numerics(op)) {
    case Numerics::kFloat:
      return add(xnn_reshape_deconvolution2d_nhwc_f32, xnn_setup_deconvolution2d_nhwc_f32);
    case Numerics::kInt8:
      return add(xnn_reshape_deconvolution2d_nhwc_qs8_qc8w, xnn_setup_deconvolution2d_nhwc_qs8_qc8w);
    case Numerics::kUInt8:
      return add(xnn_reshape_deconvolution2d_nhwc_qu8, xnn_setup_deconvolution2d_nhwc_qu8);
    case Numerics::kHybrid:
      const QuantizedRows input = emit_quantize_rows(op.input(), shape[0], program);
      reshape(xnn_reshape_deconvolution2d_nhwc_qd8_f32_qc8w);
      return program.add(std::move(result), xnn_setup_deconvolution2d_nhwc_qd8_f32_qc8w,
                         {input.values, program.place(op.output()), input.parameters});
  }
}

}  // namespace fastlite::xnnpack
