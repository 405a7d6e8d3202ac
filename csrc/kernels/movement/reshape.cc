// The operators whose output has their input's bytes.

#include <algorithm>
#include <array>
#include <vector>

#include "compute/movement/strided_copy.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::kernels {
namespace {

class SameBytes : public Kernel {
 public:
  std::optional<ir::Op> lower(const Node& node) const override {
    if (!has_whole_bytes(node.input().type) || node.input().type != node.output().type) return std::nullopt;
    return ir::Op{ir::Reshape{}, {&node.input()}, {&node.output()}};
  }

  void eval(Node& node) override {
    const Tensor& input = node.input();
    Tensor& output = node.output();
    const bool strings = input.type == DType::kString;
    if (strings) output.resize(Shape(output.shape), input.bytes);
    if (input.data == output.data) return;
    compute::copy_bytes(input.data, output.data, strings ? input.bytes : bytes_of(input), node.pool());
  }
};

class Reshape final : public SameBytes {
 public:
  explicit Reshape(const Node& node) : new_shape_(node.options().integers("new_shape")) {
    // Old converters write a scalar's shape as [0].
    if (new_shape_ == std::vector<int64_t>{0}) new_shape_.clear();
  }

  void infer(Node& node) override {
    node.expect_counts(1, 2, 1);
    expect_same_type(node.input(), node.output());
    const Tensor* sizes = node.optional_input(1);
    if (gives_shape(node, sizes)) {
      if (node.require_values({1})) node.output().shape = resolve(node.input().shape, indices_of(*sizes));
    } else {
      node.output().shape = resolve(node.input().shape, {DType::kInt64, new_shape_.data(), std::ssize(new_shape_)});
    }
  }

 private:
  // Old converters leave a placeholder as the operand, and give the shape as an option.
  static bool gives_shape(const Node& node, const Tensor* sizes) {
    if (sizes == nullptr || sizes->source->is_unwritten || !is_one_of(sizes->type, DType::kInt32, DType::kInt64)) {
      return false;
    }
    if (sizes->shape.rank() == 1) return true;
    const bool is_row = sizes->elements() > 0 && sizes->elements() == sizes->shape.from_end(0);
    return is_row && (!node.options().has("new_shape") || (sizes->shape.rank() > 1 && sizes->source->constant));
  }

  static int64_t product_without_zeros(const Shape& shape) {
    int64_t product = 1;
    for (const int size : shape) product *= std::max(size, 1);
    return product;
  }

  static Shape resolve(const Shape& input, const steps::Indices& sizes) {
    Shape shape;
    int free_axis = -1;
    for (int axis = 0; axis < sizes.size(); ++axis) {
      // A 0 cannot be meant as a size where there are elements.
      if (sizes[axis] == -1 || (sizes[axis] == 0 && input.elements() > 0)) {
        FL_CHECK(free_axis < 0, "the new shape ", sizes, " leaves more than one size open");
        free_axis = axis;
      }
      shape.push_back(axis == free_axis ? 1 : sizes[axis]);
    }
    if (free_axis >= 0) {
      const bool takes_the_zero = input.elements() == 0 && shape.elements() != 0;
      shape.set(free_axis, takes_the_zero ? 0 : product_without_zeros(input) / product_without_zeros(shape));
    }
    FL_CHECK(shape.elements() == input.elements(), "cannot reshape ", input, " (", input.elements(), " elements) to ",
             sizes);
    return shape;
  }

  std::vector<int64_t> new_shape_;
};

class Squeeze final : public SameBytes {
 public:
  explicit Squeeze(const Node& node) : axes_(node.options().integers("squeeze_dims")) {}

  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_same_type(node.input(), node.output());
    const Shape& input = node.input().shape;
    std::array<bool, kMaxRank> listed{};
    for (const int64_t axis : axes_) {
      FL_CHECK(input[input.axis(axis)] == 1, "cannot squeeze axis ", axis, " of shape ", input);
      listed[input.axis(axis)] = true;
    }
    Shape shape = input;
    for (int axis = input.rank() - 1; axis >= 0; --axis) {
      if (axes_.empty() ? input[axis] == 1 : listed[axis]) shape.erase(axis);
    }
    node.output().shape = shape;
  }

 private:
  std::vector<int64_t> axes_;
};

class ExpandDims final : public SameBytes {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_same_type(node.input(), node.output());
    expect_indices(node.input(1), 1, "the axis");
    if (!node.require_values({1})) return;
    Shape shape = node.input().shape;
    const int64_t axis = indices_of(node.input(1))[0];
    FL_CHECK(axis >= -shape.rank() - 1 && axis <= shape.rank(), "cannot add axis ", axis, " to shape ", shape);
    shape.insert(static_cast<int>(axis < 0 ? axis + shape.rank() + 1 : axis), 1);
    node.output().shape = shape;
  }
};

// Sparse constants are already dense when they are read.
class Densify final : public SameBytes {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_same_type(node.input(), node.output());
    node.output().shape = node.input().shape;
  }
};

class Bitcast final : public SameBytes {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    const auto from = static_cast<int>(element_size(node.input().type));
    const auto to = static_cast<int>(element_size(node.output().type));
    Shape shape = node.input().shape;
    if (from > to) shape.push_back(from / to);
    if (from < to) {
      FL_CHECK(shape.from_end(0) == to / from, "to read ", node.input().type, " as ", node.output().type,
               " the last axis must have size ", to / from, ", but the shape is ", shape);
      shape.erase(shape.rank() - 1);
    }
    node.output().shape = shape;
  }
};

constexpr KernelTraits kView{.types = kAnyType, .view = true};
const bool kRegistered = register_kernel<Reshape>("RESHAPE", kView) && register_kernel<Squeeze>("SQUEEZE", kView) &&
                         register_kernel<ExpandDims>("EXPAND_DIMS", kView) &&
                         register_kernel<Densify>("DENSIFY", kView) &&
                         register_kernel<Bitcast>("BITCAST", {.types = kWholeByteTypes});

}  // namespace
}  // namespace fastlite::kernels
