#include <cstring>

#include "delegates/xnnpack/operators.h"

// Operators that only move elements. Where the last axis stays whole they are done on bytes, whatever the type.
namespace fastlite::xnnpack {
namespace {

struct Strided {
  Place start;
  size_t pitch;
};

void emit_copy(size_t rows, size_t length, Strided from, Strided to, Program& program) {
  Operator copy = create(xnn_create_copy_nc_x8, 0);
  check(xnn_reshape_copy_nc_x8(copy, rows, length, from.pitch, to.pitch, program.threads()));
  program.add(std::move(copy), xnn_setup_copy_nc_x8, {from.start, to.start});
}

// Calls visit(rows, length, where in the whole, where in the part) for each part of a tensor cut along an axis.
template <typename Visit>
void for_each_part(const ir::Tensor& whole, int axis, const std::vector<const ir::Tensor*>& parts, Program& program,
                   const Visit& visit) {
  const auto rows = static_cast<size_t>(whole.shape.elements(0, axis));
  Strided in_whole{program.place(whole), bytes_of(whole) / rows};
  for (const ir::Tensor* part : parts) {
    const size_t length = bytes_of(*part) / rows;
    visit(rows, length, in_whole, Strided{program.place(*part), length});
    in_whole.start = in_whole.start + length;
  }
}

template <typename Create, typename Reshape, typename Setup>
void emit_blocks(Create create_function, Reshape reshape, Setup setup, int block, const ir::Op& op, Program& program) {
  const Shape& shape = op.input().shape;
  Operator result = create(create_function, block, 0);
  check(reshape(result, shape[0], shape[1], shape[2], shape[3] * element_size(op.input().type), nullptr, nullptr,
                nullptr, program.threads()));
  program.add(std::move(result), setup, {program.place(op.input()), program.place(op.output())});
}

std::string decline_blocks(int block, const ir::Op& op) {
  return block > 1 ? decline_requantization(op) : "its block is a single pixel";
}

std::string decline_scalar(const ir::Op& op) {
  return op.input().shape.rank() > 0 ? decline_requantization(op) : "its input is a scalar";
}

const ir::Tensor* fill_value(const ir::Op& op) { return op.inputs.size() > 1 ? op.inputs[1] : nullptr; }

}  // namespace

std::string decline(const ir::Reshape& /*kind*/, const ir::Op& op) { return decline_activations(op); }

void emit(const ir::Reshape& /*kind*/, const ir::Op& op, Program& program) {
  const size_t bytes = bytes_of(op.input());
  emit_copy(1, bytes, {program.place(op.input()), bytes}, {program.place(op.output()), bytes}, program);
}

void emit_transpose(const ir::Tensor& tensor, const Dims& permutation, Place from, Place to, Program& program) {
  const bool bytes = is_8bit(tensor.type);
  Operator result = create(bytes ? xnn_create_transpose_nd_x8 : xnn_create_transpose_nd_x32, 0);
  check((bytes ? xnn_reshape_transpose_nd_x8 : xnn_reshape_transpose_nd_x32)(
      result, tensor.shape.rank(), dims(tensor.shape).data(), permutation.data(), program.threads()));
  program.add(std::move(result), bytes ? xnn_setup_transpose_nd_x8 : xnn_setup_transpose_nd_x32, {from, to});
}

std::string decline(const ir::Transpose& /*kind*/, const ir::Op& op) { return decline_scalar(op); }

void emit(const ir::Transpose& kind, const ir::Op& op, Program& program) {
  emit_transpose(op.input(), dims(kind.permutation), program.place(op.input()), program.place(op.output()), program);
}

std::string decline(const ir::Concat& /*kind*/, const ir::Op& op) {
  return decline_requantization(op, op.inputs.size());
}

void emit(const ir::Concat& kind, const ir::Op& op, Program& program) {
  for_each_part(op.output(), kind.axis, op.inputs, program, [&](size_t rows, size_t length, auto whole, auto part) {
    emit_copy(rows, length, part, whole, program);
  });
}

std::string decline(const ir::Split& /*kind*/, const ir::Op& op) { return decline_requantization(op); }

void emit(const ir::Split& kind, const ir::Op& op, Program& program) {
  for_each_part(op.input(), kind.axis, op.outputs, program, [&](size_t rows, size_t length, auto whole, auto part) {
    emit_copy(rows, length, whole, part, program);
  });
}

std::string decline(const ir::Slice& kind, const ir::Op& op) {
  for (int axis = 0; axis < kind.size.rank(); ++axis) {
    if (kind.stride[axis] != 1 && kind.size[axis] > 1) return "XNNPACK slices only with a stride of 1";
  }
  return decline_scalar(op);
}

void emit(const ir::Slice& kind, const ir::Op& op, Program& program) {
  const int rank = kind.size.rank();
  const auto in_bytes = [&](Dims counts) {
    counts[rank - 1] *= element_size(op.input().type);
    return counts;
  };
  Operator result = create(xnn_create_slice_nd_x8, 0);
  check(xnn_reshape_slice_nd_x8(result, rank, in_bytes(dims(op.input().shape)).data(),
                                in_bytes(dims(kind.begin)).data(), in_bytes(dims(kind.size)).data(),
                                program.threads()));
  program.add(std::move(result), xnn_setup_slice_nd_x8, {program.place(op.input()), program.place(op.output())});
}

std::string decline(const ir::Pad& kind, const ir::Op& op) {
  if (kind.kind != ir::Pad::Kind::kConstant) return kNoOperator;
  if (const ir::Tensor* fill = fill_value(op)) {
    if (!fill->constant) return "its fill value is not constant";
    if (auto reason = decline_requantization(op, 2); !reason.empty()) return reason;
  }
  return decline_scalar(op);
}

void emit(const ir::Pad& kind, const ir::Op& op, Program& program) {
  const ir::Tensor& input = op.input();
  const bool bytes = is_8bit(input.type);
  int32_t fill = quantization(input).zero_point;
  if (fill_value(op) != nullptr) std::memcpy(&fill, fill_value(op)->constant->bytes().get(), element_size(input.type));
  Operator result = create(bytes ? xnn_create_constant_pad_nd_x8 : xnn_create_constant_pad_nd_x32, &fill, 0);
  check((bytes ? xnn_reshape_constant_pad_nd_x8 : xnn_reshape_constant_pad_nd_x32)(
      result, input.shape.rank(), dims(input.shape).data(), dims(kind.before).data(), dims(kind.after).data(),
      program.threads()));
  program.add(std::move(result), bytes ? xnn_setup_constant_pad_nd_x8 : xnn_setup_constant_pad_nd_x32,
              {program.place(input), program.place(op.output())});
}

std::string decline(const ir::DepthToSpace& kind, const ir::Op& op) { return decline_blocks(kind.block, op); }

void emit(const ir::DepthToSpace& kind, const ir::Op& op, Program& program) {
  emit_blocks(xnn_create_depth_to_space_nhwc_x8, xnn_reshape_depth_to_space_nhwc_x8, xnn_setup_depth_to_space_nhwc_x8,
              kind.block, op, program);
}

std::string decline(const ir::SpaceToDepth& kind, const ir::Op& op) { return decline_blocks(kind.block, op); }

void emit(const ir::SpaceToDepth& kind, const ir::Op& op, Program& program) {
  emit_blocks(xnn_create_space_to_depth_nhwc_x8, xnn_reshape_space_to_depth_nhwc_x8, xnn_setup_space_to_depth_nhwc_x8,
              kind.block, op, program);
}

}  // namespace fastlite::xnnpack
