#include "steps/gemm/compile.h"

#include "steps/gemm/int16_step.h"
#include "steps/gemm/product_step.h"
#include "steps/gemm/projections.h"
#include "steps/gemm/winograd.h"
#include "steps/stored_weights.h"
#include "steps/tiny_product.h"

namespace fastlite::steps {
namespace {

std::unique_ptr<Step> compile_alone(const ir::Op& op, const Setup& setup) {
  if (op.as<ir::FullyConnected>() != nullptr) {
    if (auto step = make_tiny_fully_connected(op, setup)) return step;
  }
  return compile_dense(op, setup, {});
}

const bool kRegistered = register_step<ir::Conv>(compile_alone) && register_step<ir::TransposeConv>(compile_alone) &&
                         register_step<ir::FullyConnected>(compile_alone);

bool is_constant_dense_conv(const ir::Op& op) {
  const ir::Tensor* bias = optional_bias(op);
  return op.as<ir::Conv>() != nullptr && op.as<ir::Conv>()->groups == 1 && op.input().elements() > 0 &&
         op.input(1).constant && (bias == nullptr || bias->constant);
}

}  // namespace

std::unique_ptr<Step> gemm::compile_product(const ir::Op& op, Geometry geometry, const Setup& setup,
                                            const Fusion& fusion) {
  if (op.input().type == DType::kInt16) return make_int16_step(op, geometry, setup, fusion);
  if (op.input(1).shape.rank() == 2 && !geometry.depth_major_weights) {
    if (auto step = make_matrix_step({op, fusion}, setup)) return step;
  }
  if (is_constant_dense_conv(op)) {
    const bool on_bytes = is_8bit(op.input().type) || ir::is_hybrid(op);
    auto step = on_bytes ? make_integer_winograd(op, geometry, setup, fusion) : make_tiled_winograd(op, setup, fusion);
    if (step) return step;
  }
  return std::make_unique<ProductStep>(op, std::move(geometry), setup, fusion);
}

std::unique_ptr<Step> compile_dense(const ir::Op& op, const Setup& setup, const Fusion& fusion) {
  if (op.output().elements() == 0) return compile(op, setup);
  const bool is_matrix =
      op.as<ir::FullyConnected>() != nullptr || (setup.rounding == Rounding::kXnnpack && ir::is_hybrid_by_pixels(op));
  gemm::Geometry geometry = is_matrix ? gemm::Geometry::of_matrix(op) : gemm::Geometry::of_images(op);
  // A hybrid convolution quantizes each image as a whole.
  if (!is_matrix) geometry.make_rows_of_pixels(ir::is_hybrid(op));
  return gemm::compile_product(op, std::move(geometry), setup, fusion);
}

}  // namespace fastlite::steps
