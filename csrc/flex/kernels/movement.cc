// The operators that move elements or compute with shapes.

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "kernels/indexing/scatter.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"
#include "kernels/support/region.h"

namespace fastlite::flex {
namespace {

using compute::Combine;
using kernels::expect_indices;
using kernels::expect_same_type;
using kernels::indices_of;

class Roll final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(3, 1);
    expect_same_type(node.input(), node.output());
    expect_indices(node.input(1), "the shift");
    expect_indices(node.input(2), node.input(1).elements(), "the axis");
    node.output().shape = node.input().shape;
  }

  void eval(Node& node) override {
    const Tensor& input = node.input();
    shifts_ = {};
    last_ = -1;
    for (int64_t i = 0; i < node.input(1).elements() && input.elements() > 0; ++i) {
      const int axis = input.shape.axis(indices_of(node.input(2))[i]);
      const int64_t size = input.shape[axis];
      shifts_[axis] = (shifts_[axis] + indices_of(node.input(1))[i] % size + size) % size;
      last_ = std::max(last_, axis);
    }
    if (last_ < 0) return node.output().assign(input);
    roll(input.shape, 0, input_.read(input), output_.room(node.output()),
         input.elements() * kernels::unpacked_size(input.type));
    output_.store(node.output());
  }

 private:
  void roll(const Shape& shape, int axis, const std::byte* from, std::byte* to, size_t bytes) const {
    const size_t row = bytes / shape[axis];
    if (axis == last_) {
      std::rotate_copy(from, from + bytes - shifts_[axis] * row, from + bytes, to);
      return;
    }
    for (int64_t i = 0; i < shape[axis]; ++i) {
      roll(shape, axis + 1, from + i * row, to + (i + shifts_[axis]) % shape[axis] * row, row);
    }
  }

  std::array<int64_t, kMaxRank> shifts_{};
  int last_ = 0;  // of the axes that move
  kernels::Elements input_;
  kernels::Elements output_;
};

// The first half of the inputs says in which rows of the output the second half goes.
class Stitch final : public Kernel {
 public:
  void infer(Node& node) override {
    const int parts = std::max(node.input_count() / 2, 1);
    node.expect_counts(2 * parts, 1);
    accumulator_ = compute::Accumulator(node.output().type, Combine::kReplace);
    Shape shape;
    int64_t rows = 0;
    for (int part = 0; part < parts; ++part) {
      const Tensor& indices = node.input(part);
      const Tensor& data = node.input(parts + part);
      expect_indices(indices, "a tensor of indices");
      expect_same_type(data, node.output());
      if (part == 0 && indices.shape.rank() <= data.shape.rank()) {
        shape = Shape(std::span(data.shape.begin() + indices.shape.rank(), data.shape.end()));
      }
      Shape expected = indices.shape;
      for (const int size : shape) expected.push_back(size);
      kernels::expect_shape(data, expected, "a tensor of data");
      if (!node.require_values({part})) return;
      for (const int64_t index : indices.integers()) {
        FL_CHECK(index >= 0 && index < INT32_MAX, "index ", index, " is out of range");
        rows = std::max(rows, index + 1);
      }
    }
    shape.insert(0, rows);
    node.output().shape = shape;
  }

  void eval(Node& node) override {
    Tensor& output = node.output();
    if (output.bytes == 0) return;
    std::memset(output.data, 0, output.bytes);
    for (int part = 0, parts = node.input_count() / 2; part < parts; ++part) {
      const std::vector<int64_t> rows = node.input(part).integers();
      accumulator_.scatter(node.input(parts + part).data, output.data, rows.data(), std::ssize(rows),
                           output.shape.elements(1, output.shape.rank()));
    }
  }

 private:
  compute::Accumulator accumulator_;
};

// For each of two shapes, the axes of their broadcast over which its gradient is summed.
class BroadcastGradientAxes final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 2);
    for (const Tensor* output : node.outputs())
      kernels::expect_type(*output, {DType::kInt32, DType::kInt64}, "an output");
    if (!node.require_values({0, 1})) return;
    const std::array shapes{kernels::shape_from(node.input(0), "the first shape"),
                            kernels::shape_from(node.input(1), "the second shape")};
    const int rank = broadcast(shapes[0], shapes[1]).rank();
    for (int side = 0; side < 2; ++side) {
      axes_[side].clear();
      for (int axis = 0; axis < rank && shapes[0] != shapes[1]; ++axis) {
        if (shapes[side].from_end(rank - 1 - axis) == 1) axes_[side].push_back(axis);
      }
      node.output(side).shape = {std::ssize(axes_[side])};
    }
  }

  void eval(Node& node) override {
    for (int side = 0; side < 2; ++side) kernels::write_integers(axes_[side], node.output(side));
  }

 private:
  std::array<std::vector<int32_t>, 2> axes_;
};

constexpr KernelTraits kAccumulates{.types = kernels::kAccumulatedTypes, .custom = true};

template <Combine kCombine>
bool register_scatter(std::string_view name) {
  return add_kernel(name, [](const Node&) { return kernels::make_tensor_scatter(kCombine); }, kAccumulates);
}

const bool kRegistered =
    register_kernel<Roll>("FlexRoll", {.types = kernels::kAnyType, .custom = true}) &&
    register_scatter<Combine::kReplace>("FlexScatterReplace") && register_scatter<Combine::kAdd>("FlexScatterAdd") &&
    register_scatter<Combine::kMax>("FlexScatterMax") && register_scatter<Combine::kMin>("FlexScatterMin") &&
    register_kernel<Stitch>("FlexDynamicStitch", kAccumulates) &&
    register_kernel<BroadcastGradientAxes>("FlexBroadcastGradientArgs", {.types = "int32 int64", .custom = true});

}  // namespace
}  // namespace fastlite::flex
