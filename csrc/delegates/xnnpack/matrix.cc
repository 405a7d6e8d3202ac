#include <numeric>

#include "delegates/xnnpack/operators.h"
#include "delegates/xnnpack/weights.h"

namespace fastlite::xnnpack {
namespace {

struct MatrixSizes {
  size_t rows;
  size_t depth;
  size_t columns;

  explicit MatrixSizes(const ir::Op& op)
      : rows(op.output().elements() / op.output().shape.from_end(0)),
        depth(op.input().elements() / rows),
        columns(op.output().shape.from_end(0)) {}
};

// For float weights or a bias that are computed at run time: XNNPACK packs them on each call.
void emit_unpacked_layer(const ir::Op& op, const FloatRange& clamp, Program& program) {
  const auto [rows, depth, columns] = MatrixSizes(op);
  Operator layer = create(xnn_create_dynamic_fully_connected_nc_f32, clamp.min, clamp.max, 0);
  size_t bytes = 0;
  size_t alignment = 0;
  check(xnn_reshape_dynamic_fully_connected_nc_f32(layer, rows, depth, columns, depth, columns, &bytes, &alignment,
                                                   program.threads()));
  program.add(std::move(layer), xnn_setup_dynamic_fully_connected_nc_f32,
              {program.temporary(bytes), program.place(op.input()), program.place(op.input(1)),
               optional_bias(op) != nullptr ? program.place(*optional_bias(op)) : Place{}, program.place(op.output())});
}

void emit_packed_layer(const ir::Op& op, const FloatRange& clamp, uint32_t flags, Program& program) {
  const MatrixSizes size(op);
  const bool int4 = op.input(1).type == DType::kInt4;
  const auto create_hybrid = [int4](size_t depth, size_t columns, size_t from, size_t to, auto... rest) {
    // A zero point of 0 says that the nibbles are signed.
    return int4 ? xnn_create_fully_connected_nc_qd8_f32_qc4w(depth, columns, from, to, 0, rest...)
                : xnn_create_fully_connected_nc_qd8_f32_qc8w(depth, columns, from, to, rest...);
  };
  Operator layer = create_product(op, clamp, {.layout = {}, .flags = flags},
                                  Creators{xnn_create_fully_connected_nc_f32, create_hybrid,
                                           xnn_create_fully_connected_nc_qs8_qc8w, xnn_create_fully_connected_nc_qu8},
                                  size.depth, size.columns, size.depth, size.columns);

  const auto add = [&](auto reshape, auto setup) {
    check(reshape(layer, size.rows, program.threads()));
    program.add(std::move(layer), setup, {program.place(op.input()), program.place(op.output())});
  };
  const auto add_hybrid = [&](auto reshape, auto setup) {
    const QuantizedRows input = emit_quantize_rows(op.input(), size.rows, program);
    check(reshape(layer, size.rows, program.threads()));
    program.add(std::move(layer), setup, {input.values, program.place(op.output()), input.parameters});
  };
  switch (numerics(op)) {
    case Numerics::kFloat:
      return add(xnn_reshape_fully_connected_nc_f32, xnn_setup_fully_connected_nc_f32);
    case Numerics::kInt8:
      return add(xnn_reshape_fully_connected_nc_qs8_qc8w, xnn_setup_fully_connected_nc_qs8_qc8w);
    case Numerics::kUInt8:
      return add(xnn_reshape_fully_connected_nc_qu8, xnn_setup_fully_connected_nc_qu8);
    case Numerics::kHybrid:
      if (int4) {
        return add_hybrid(xnn_reshape_fully_connected_nc_qd8_f32_qc4w, xnn_setup_fully_connected_nc_qd8_f32_qc4w);
      }
      return add_hybrid(xnn_reshape_fully_connected_nc_qd8_f32_qc8w, xnn_setup_fully_connected_nc_qd8_f32_qc8w);
  }
}

// A product with one constant matrix is a fully connected layer.
bool is_layer(const ir::BatchMatMul& kind, const ir::Op& op) {
  const ir::Tensor& b = op.input(1);
  return !kind.transpose_a && b.constant && b.shape.elements(0, b.shape.rank() - 2) == 1;
}

}  // namespace

std::string decline(const ir::FullyConnected& kind, const ir::Op& op) {
  if (op.input(1).type == DType::kInt4 && MatrixSizes(op).depth % 2 != 0)
    return "its int4 rows do not fill whole bytes";
  return decline_product(op, 0, kind.clamp);
}

void emit(const ir::FullyConnected& kind, const ir::Op& op, Program& program) {
  if (op.input(1).constant && (optional_bias(op) == nullptr || optional_bias(op)->constant)) {
    emit_packed_layer(op, kind.clamp, 0, program);
  } else {
    emit_unpacked_layer(op, kind.clamp, program);
  }
}

std::string decline(const ir::BatchMatMul& kind, const ir::Op& op) {
  if (is_layer(kind, op)) return decline_product(op, op.input(1).shape.rank() - (kind.transpose_b ? 2 : 1), {});
  if (auto reason = decline_activations(op, 2); !reason.empty()) return reason;
  return is_8bit(op.input().type) ? "XNNPACK multiplies 8-bit matrices only by one constant matrix" : "";
}

void emit(const ir::BatchMatMul& kind, const ir::Op& op, Program& program) {
  if (is_layer(kind, op)) return emit_packed_layer(op, {}, kind.transpose_b ? 0 : XNN_FLAG_TRANSPOSE_WEIGHTS, program);

  const ir::Tensor& a = op.input();
  const Shape& output = op.output().shape;
  Place left = program.place(a);
  if (kind.transpose_a) {
    Dims permutation;
    std::iota(permutation.begin(), permutation.end(), 0);
    std::swap(permutation[a.shape.rank() - 2], permutation[a.shape.rank() - 1]);
    left = program.temporary(bytes_of(a));
    emit_transpose(a, permutation, program.place(a), left, program);
  }
  Operator product = create(xnn_create_batch_matrix_multiply_nc_f32, kind.transpose_b ? XNN_FLAG_TRANSPOSE_B : 0);
  size_t bytes = 0;
  size_t alignment = 0;
  check(xnn_reshape_batch_matrix_multiply_nc_f32(
      product, output.rank() - 2, dims(a.shape.padded_to(output.rank())).data(),
      dims(op.input(1).shape.padded_to(output.rank())).data(), output.from_end(1),
      a.shape.from_end(kind.transpose_a ? 1 : 0), output.from_end(0), &bytes, &alignment, program.threads()));
  program.add(std::move(product), xnn_setup_batch_matrix_multiply_nc_f32,
              {program.temporary(bytes), left, program.place(op.input(1)), program.place(op.output())});
}

}  // namespace fastlite::xnnpack
