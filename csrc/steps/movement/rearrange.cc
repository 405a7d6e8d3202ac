// The operators that are one strided copy.

#include <memory>

#include "compute/movement/strided_copy.h"
#include "steps/movement/movement.h"
#include "steps/step.h"

namespace fastlite::steps {

using compute::CopyAxes;
using compute::StridedCopy;

StridedCopy plan_slice(const Shape& input, const ir::Slice& slice, size_t element_bytes) {
  const compute::Strides strides = compute::dense_strides(input);
  CopyAxes axes;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (slice.size[axis] != 1)
      axes.push_back({slice.size[axis], slice.size[axis] > 0 ? strides[axis] * slice.stride[axis] : 0});
  }
  return StridedCopy::into_dense(axes, element_bytes);
}

StridedCopy plan_transpose(const Shape& input, const ir::PerAxis& permutation, size_t element_bytes) {
  const compute::Strides strides = compute::dense_strides(input);
  CopyAxes axes;
  for (int axis = 0; axis < input.rank(); ++axis)
    axes.push_back({input[permutation[axis]], strides[permutation[axis]]});
  return StridedCopy::into_dense(axes, element_bytes);
}

int64_t slice_start(const Shape& input, const ir::PerAxis& begin) {
  int64_t start = 0;
  for (int axis = 0; axis < input.rank(); ++axis) start = start * input[axis] + begin[axis];
  return start;
}

namespace {

class ReshapeStep final : public Step {
 public:
  explicit ReshapeStep(size_t bytes) : bytes_(bytes) {}

  void run(const ir::Arguments& arguments) override {
    if (arguments.inputs[0] == arguments.outputs[0]) return;
    compute::copy_bytes(arguments.inputs[0], arguments.outputs[0], bytes_, arguments.pool);
  }

 private:
  size_t bytes_;
};

class CopyStep : public Step {
 public:
  explicit CopyStep(const StridedCopy& copy, int64_t start = 0) : copy_(copy), start_(start) {}

  void run(const ir::Arguments& arguments) override {
    copy_.run(arguments.input<std::byte>() + start_, arguments.output<std::byte>(), arguments.pool);
  }

 protected:
  StridedCopy copy_;
  int64_t start_;
};

// A slice of an image that keeps the order of its rows.
class ImageSliceStep final : public CopyStep {
 public:
  ImageSliceStep(const Shape& input, const ir::Slice& slice, int64_t element_bytes)
      : CopyStep(plan_slice(input, slice, element_bytes), slice_start(input, slice.begin) * element_bytes),
        input_(input),
        slice_(slice),
        element_bytes_(element_bytes) {}

  bool splits_by_rows() const override { return true; }
  Span input_rows(size_t /*input*/, Span output) const override {
    return {source_row(output.begin), source_row(output.end - 1) + 1};
  }
  void run_rows(const ir::Arguments& arguments, Span rows) const override {
    ir::Slice band = slice_;
    band.begin[1] = source_row(rows.begin);
    band.size.set(1, rows.end - rows.begin);
    plan_slice(input_, band, element_bytes_)
        .run(arguments.input<std::byte>() + slice_start(input_, band.begin) * element_bytes_,
             arguments.output<std::byte>() + rows.begin * slice_.size.elements(2, 4) * element_bytes_);
  }

 private:
  int source_row(int row) const { return slice_.begin[1] + row * slice_.stride[1]; }

  Shape input_;
  ir::Slice slice_;
  int64_t element_bytes_;
};

std::unique_ptr<Step> into_dense(const CopyAxes& axes, const ir::Op& op) {
  return std::make_unique<CopyStep>(StridedCopy::into_dense(axes, element_size(op.input().type)));
}

std::unique_ptr<Step> compile_reshape(const ir::Op& op, const Setup& /*setup*/) {
  return std::make_unique<ReshapeStep>(byte_size(op.input().type, op.input().shape));
}

std::unique_ptr<Step> compile_transpose(const ir::Op& op, const Setup& /*setup*/) {
  return std::make_unique<CopyStep>(
      plan_transpose(op.input().shape, op.as<ir::Transpose>()->permutation, element_size(op.input().type)));
}

std::unique_ptr<Step> compile_tile(const ir::Op& op, const Setup& /*setup*/) {
  const Shape& output = op.output().shape;
  const Shape input = op.input().shape.padded_to(output.rank());
  const compute::Strides strides = compute::dense_strides(input);
  CopyAxes axes;
  for (int axis = 0; axis < output.rank(); ++axis) {
    axes.push_back({output[axis] / input[axis], 0});
    axes.push_back({input[axis], strides[axis]});
  }
  return into_dense(axes, op);
}

std::unique_ptr<Step> compile_slice(const ir::Op& op, const Setup& /*setup*/) {
  const ir::Slice& slice = *op.as<ir::Slice>();
  const Shape& input = op.input().shape;
  const size_t bytes = element_size(op.input().type);
  if (is_single_image(op.input()) && op.output().shape == slice.size && slice.stride[1] > 0) {
    return std::make_unique<ImageSliceStep>(input, slice, bytes);
  }
  return std::make_unique<CopyStep>(plan_slice(input, slice, bytes), slice_start(input, slice.begin) * bytes);
}

// Moves the rows of each block in front of the pixels, or back: [n, a, b, run] becomes [n, b, a, run].
std::unique_ptr<Step> swap_middle_axes(const ir::Op& op, int64_t a, int64_t b, int64_t run) {
  const int64_t slab = a * b * run;
  return into_dense({{op.input().elements() / slab, slab}, {b, run}, {a, b * run}, {run, 1}}, op);
}

std::unique_ptr<Step> compile_depth_to_space(const ir::Op& op, const Setup& /*setup*/) {
  const int block = op.as<ir::DepthToSpace>()->block;
  return swap_middle_axes(op, op.input().shape[2], block, op.input().shape[3] / block);
}

std::unique_ptr<Step> compile_space_to_depth(const ir::Op& op, const Setup& /*setup*/) {
  const int block = op.as<ir::SpaceToDepth>()->block;
  return swap_middle_axes(op, block, op.output().shape[2], op.output().shape[3] / block);
}

const bool kRegistered =
    register_step<ir::Reshape>(compile_reshape) && register_step<ir::Transpose>(compile_transpose) &&
    register_step<ir::Slice>(compile_slice) && register_step<ir::Tile>(compile_tile) &&
    register_step<ir::DepthToSpace>(compile_depth_to_space) && register_step<ir::SpaceToDepth>(compile_space_to_depth);

}  // namespace
}  // namespace fastlite::steps
