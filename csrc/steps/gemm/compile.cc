#include "steps/gemm/compile.h"

#include "steps/gemm/int16_step.h"
#include "steps/gemm/product_step.h"
#include "steps/gemm/projections.h"
#include "steps/gemm/winograd.h"
#include "steps/stored_weights.h"
#include "steps/tiny_product.h"

namespace fastlite::steps {
namespace {

template <auto kCompile>
std::unique_ptr<Step> without_fusion(const ir::Op& op, const Setup& setup) {
  return kCompile(op, setup, {});
}

std::unique_ptr<Step> compile_lone_fully_connected(const ir::Op& op, const Setup& setup) {
  if (auto step = make_tiny_fully_connected(op, setup)) return step;
  return compile_fully_connected(op, setup, {});
}

const bool kRegistered = register_step<ir::Conv>(without_fusion<compile_conv>) &&
                         register_step<ir::TransposeConv>(without_fusion<compile_transpose_conv>) &&
                         register_step<ir::FullyConnected>(compile_lone_fully_connected);

bool is_constant_dense_conv(const ir::Op& op) {
  const ir::Tensor* bias = optional_bias(op);
  return op.as<ir::Conv>() != nullptr && op.as<ir::Conv>()->groups == 1 && op.input().elements() > 0 &&
         op.input(1).constant && (bias == nullptr || bias->constant);
}

template <typename Kind>
gemm::Geometry image_geometry(const ir::Op& op, decltype(gemm::Axis::of_convolution) make_axis, int groups) {
  const Kind& kind = *op.as<Kind>();
  const Shape& input = op.input().shape;
  const Shape& output = op.output().shape;
  return gemm::Geometry::of_images(op, make_axis(kind.y, input[1], output[1]), make_axis(kind.x, input[2], output[2]),
                                   groups);
}

gemm::Geometry matrix_geometry(const ir::Op& op) {
  const Shape& weights = op.input(1).shape;
  auto geometry = gemm::Geometry::of_matrix(op.output().elements() / weights[0], weights.from_end(0), weights[0]);
  if (const Shape& input = op.input().shape; input.rank() == 4 && input[0] == 1 && op.output().shape.rank() == 4) {
    geometry.rows_per_tensor_row = input[2];
  }
  return geometry;
}

}  // namespace

std::unique_ptr<Step> gemm::compile_product(const ir::Op& op, Geometry geometry, FloatRange clamp, const Setup& setup,
                                            const Fusion& fusion) {
  if (op.input().type == DType::kInt16) return make_int16_step(op, geometry, clamp, setup, fusion);
  if (op.input(1).shape.rank() == 2 && !geometry.depth_major_weights) {
    if (auto step = make_matrix_step({op, clamp, fusion}, setup)) return step;
  }
  if (is_constant_dense_conv(op)) {
    const bool on_bytes = is_8bit(op.input().type) || ir::is_hybrid(op);
    auto step = on_bytes ? make_integer_winograd(op, geometry, setup, fusion) : make_tiled_winograd(op, setup, fusion);
    if (step) return step;
  }
  return std::make_unique<ProductStep>(op, std::move(geometry), clamp, setup, fusion);
}

std::unique_ptr<Step> compile_conv(const ir::Op& op, const Setup& setup, const Fusion& fusion) {
  if (op.output().elements() == 0) return compile(op, setup);
  const ir::Conv& conv = *op.as<ir::Conv>();
  if (setup.rounding == Rounding::kFloat && ir::is_hybrid_by_pixels(op)) {
    return gemm::compile_product(op, matrix_geometry(op), conv.clamp, setup, fusion);
  }
  return gemm::compile_product(op, image_geometry<ir::Conv>(op, gemm::Axis::of_convolution, conv.groups), conv.clamp,
                               setup, fusion);
}

std::unique_ptr<Step> compile_transpose_conv(const ir::Op& op, const Setup& setup, const Fusion& fusion) {
  if (op.output().elements() == 0) return compile(op, setup);
  return gemm::compile_product(op, image_geometry<ir::TransposeConv>(op, gemm::Axis::of_transposed, 1),
                               op.as<ir::TransposeConv>()->clamp, setup, fusion);
}

std::unique_ptr<Step> compile_fully_connected(const ir::Op& op, const Setup& setup, const Fusion& fusion) {
  if (op.output().elements() == 0) return compile(op, setup);
  return gemm::compile_product(op, matrix_geometry(op), op.as<ir::FullyConnected>()->clamp, setup, fusion);
}

}  // namespace fastlite::steps
