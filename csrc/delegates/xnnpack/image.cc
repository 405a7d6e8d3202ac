#include <algorithm>

#include "base/error.h"
#include "delegates/xnnpack/operators.h"

namespace fastlite::xnnpack {
namespace {

using PoolKind = ir::Pool::Kind;

// XNNPACK computes coordinates in float32.
constexpr int kLongestResizedSide = 1 << 24;

bool is_padded(const ir::Pool& pool) { return pool.y.before + pool.y.after + pool.x.before + pool.x.after > 0; }

// Such an average is a mean over both spatial axes, which XNNPACK has for every type.
bool is_global_average(const ir::Pool& pool, const ir::Op& op) {
  const Shape& shape = op.input().shape;
  return pool.kind == PoolKind::kAverage && !is_padded(pool) && pool.y.size == shape[1] && pool.x.size == shape[2];
}

template <typename Create, typename... Arguments>
Operator create_pool(Create function, const ir::Pool& pool, Arguments... arguments) {
  const auto& [kind, y, x, clamp] = pool;
  return create(function, y.before, x.after, y.after, x.before, y.size, x.size, y.stride, x.stride, arguments..., 0);
}

void emit_max_pool(const ir::Pool& pool, const ir::Op& op, Program& program) {
  const Shape& shape = op.input().shape;
  const auto add = [&](auto create_function, auto reshape, auto setup, auto range) {
    Operator result = create_pool(create_function, pool, pool.y.dilation, pool.x.dilation, range.min, range.max);
    check(reshape(result, shape[0], shape[1], shape[2], shape[3], shape[3], shape[3], nullptr, nullptr,
                  program.threads()));
    program.add(std::move(result), setup, {program.place(op.input()), program.place(op.output())});
  };
  if (op.input().type == DType::kFloat32) {
    add(xnn_create_max_pooling2d_nhwc_f32, xnn_reshape_max_pooling2d_nhwc_f32, xnn_setup_max_pooling2d_nhwc_f32,
        pool.clamp);
  } else if (op.input().type == DType::kInt8) {
    add(xnn_create_max_pooling2d_nhwc_s8, xnn_reshape_max_pooling2d_nhwc_s8, xnn_setup_max_pooling2d_nhwc_s8,
        stored_range(pool.clamp, op.output()));
  } else {
    add(xnn_create_max_pooling2d_nhwc_u8, xnn_reshape_max_pooling2d_nhwc_u8, xnn_setup_max_pooling2d_nhwc_u8,
        stored_range(pool.clamp, op.output()));
  }
}

void emit_average_pool(const ir::Pool& pool, const ir::Op& op, Program& program) {
  const ir::Tensor& input = op.input();
  const Shape& shape = input.shape;
  const auto add = [&](Operator result, auto reshape, auto setup) {
    size_t bytes = 0;
    size_t alignment = 0;
    check(reshape(result, shape[0], shape[1], shape[2], shape[3], shape[3], shape[3], &bytes, &alignment, nullptr,
                  nullptr, program.threads()));
    program.add(std::move(result), setup, {program.temporary(bytes), program.place(input), program.place(op.output())});
  };
  if (input.type == DType::kFloat32) {
    add(create_pool(xnn_create_average_pooling2d_nhwc_f32, pool, pool.clamp.min, pool.clamp.max),
        xnn_reshape_average_pooling2d_nhwc_f32, xnn_setup_average_pooling2d_nhwc_f32);
  } else {
    const IntegerRange range = stored_range(pool.clamp, op.output());
    add(create_pool(xnn_create_average_pooling2d_nhwc_qu8, pool, input.zero_point(), input.scale(), input.zero_point(),
                    input.scale(), range.min, range.max),
        xnn_reshape_average_pooling2d_nhwc_qu8, xnn_setup_average_pooling2d_nhwc_qu8);
  }
}

constexpr ir::Reduce kSpatialMean{.kind = ir::Reduce::Kind::kMean, .axes = 0b0110};

}  // namespace

std::string decline(const ir::Pool& kind, const ir::Op& op) {
  if (kind.kind == PoolKind::kL2) return kNoOperator;
  if (auto reason = decline_requantization(op); !reason.empty()) return reason;
  if (auto reason = decline_clamp(op.output(), kind.clamp); !reason.empty()) return reason;
  if (is_global_average(kind, op)) return decline(kSpatialMean, op);
  if (kind.y.size == 1 && kind.x.size == 1) return "its window is a single pixel";
  if (kind.y.stride > kind.y.size || kind.x.stride > kind.x.size) return "its stride is longer than its window";
  if (kind.y.size > 2 * op.input().shape[1] + 1 || kind.x.size > 2 * op.input().shape[2] + 1) {
    return "its window is mostly padding";
  }
  if (kind.kind == PoolKind::kMax) return {};
  if (op.input().type == DType::kInt8) return "XNNPACK averages int8 only over whole images";
  return op.input().type == DType::kUInt8 && is_padded(kind) ? "XNNPACK would count the padding in a uint8 average"
                                                             : "";
}

void emit(const ir::Pool& kind, const ir::Op& op, Program& program) {
  if (is_global_average(kind, op)) {
    emit(kSpatialMean, op, program);
    emit_clamp(op.output(), kind.clamp, program);
  } else if (kind.kind == PoolKind::kMax) {
    emit_max_pool(kind, op, program);
  } else {
    emit_average_pool(kind, op, program);
  }
}

std::string decline(const ir::Resize& kind, const ir::Op& op) {
  if (kind.kind != ir::Resize::Kind::kBilinear) return kNoOperator;
  if (kind.align_corners && kind.half_pixel_centers) return "it both aligns corners and centres pixels";
  const Shape& from = op.input().shape;
  const Shape& to = op.output().shape;
  if (std::max({from[1], from[2], to[1], to[2]}) >= kLongestResizedSide) return "an image is too long";
  return decline_requantization(op);
}

void emit(const ir::Resize& kind, const ir::Op& op, Program& program) {
  const Shape& shape = op.input().shape;
  uint32_t flags = kind.half_pixel_centers ? 0 : XNN_FLAG_TENSORFLOW_LEGACY_MODE;
  if (kind.align_corners) flags = XNN_FLAG_ALIGN_CORNERS;
  const auto add = [&](auto create_function, auto reshape, auto setup) {
    Operator result = create(create_function, op.output().shape[1], op.output().shape[2], flags);
    size_t bytes = 0;
    size_t alignment = 0;
    check(reshape(result, shape[0], shape[1], shape[2], shape[3], shape[3], shape[3], &bytes, &alignment,
                  program.threads()));
    program.add(std::move(result), setup,
                {program.temporary(bytes), program.place(op.input()), program.place(op.output())});
  };
  if (op.input().type == DType::kFloat32) {
    add(xnn_create_resize_bilinear2d_nhwc_f32, xnn_reshape_resize_bilinear2d_nhwc_f32,
        xnn_setup_resize_bilinear2d_nhwc_f32);
  } else if (op.input().type == DType::kInt8) {
    add(xnn_create_resize_bilinear2d_nhwc_s8, xnn_reshape_resize_bilinear2d_nhwc_s8,
        xnn_setup_resize_bilinear2d_nhwc_s8);
  } else {
    add(xnn_create_resize_bilinear2d_nhwc_u8, xnn_reshape_resize_bilinear2d_nhwc_u8,
        xnn_setup_resize_bilinear2d_nhwc_u8);
  }
}

}  // namespace fastlite::xnnpack
