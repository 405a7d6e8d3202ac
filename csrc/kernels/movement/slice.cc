// Slices. Where run-time data decides only where one starts, its shape stays static.

#include <algorithm>
#include <bit>

#include "kernels/support/checks.h"
#include "kernels/support/moving_kernel.h"
#include "steps/movement/movement.h"

namespace fastlite::kernels {
namespace {

class Slicing : public CopyingKernel {
 public:
  std::optional<ir::Op> lower(const Node& node) const override {
    if (moves_ || !has_whole_bytes(node.input().type)) return std::nullopt;
    return ir::Op{slice_, {&node.input()}, {&node.output()}};
  }

 protected:
  // Sets and checks `slice_.begin` from the operands.
  virtual void locate(const Node& /*node*/) {}

  ir::Slice slice_;
  bool moves_ = false;  // `slice_.begin` is known only during invoke

 private:
  compute::StridedCopy plan(const Node& node, size_t element_bytes) const final {
    return steps::plan_slice(node.input().shape, slice_, element_bytes);
  }
  int64_t start(const Node& node) final {
    if (moves_) locate(node);
    return steps::slice_start(node.input().shape, slice_.begin);
  }
};

class Slice final : public Slicing {
 public:
  void infer(Node& node) override {
    node.expect_counts(3, 1);
    expect_same_type(node.input(), node.output());
    const Shape& input = node.input().shape;
    expect_indices(node.input(1), input.rank(), "begin");
    expect_indices(node.input(2), input.rank(), "size");
    if (!node.require_values({2})) return;
    const steps::Indices sizes = indices_of(node.input(2));
    moves_ = !node.input(1).constant;
    for (int axis = 0; axis < input.rank(); ++axis) moves_ = moves_ && sizes[axis] != -1;
    if (!moves_ && !node.require_values({1})) return;

    slice_.stride.fill(1);
    slice_.size = {};
    for (int axis = 0; axis < input.rank(); ++axis) {
      const auto rest = [&] {
        return input[axis] - std::clamp<int64_t>(indices_of(node.input(1))[axis], 0, input[axis]);
      };
      const bool to_end = sizes[axis] == -1 || (was_cut_short(node, axis) && rest() > 0);
      FL_CHECK(to_end || (sizes[axis] >= 0 && sizes[axis] <= input[axis]), "size ", sizes, " does not fit in shape ",
               input, " along axis ", axis);
      slice_.size.push_back(to_end ? rest() : sizes[axis]);
    }
    if (!moves_) locate(node);
    node.output().shape = slice_.size;
  }

 private:
  // Whether a slice that the file stores fits the input's stored shape, but not its smaller, resized one.
  static bool was_cut_short(const Node& node, int axis) {
    const Shape& stored = node.input().source->shape;
    if (!node.input(1).source->constant || !node.input(2).source->constant) return false;
    const int64_t begin = indices_of(node.input(1))[axis];
    const int64_t size = indices_of(node.input(2))[axis];
    return stored.rank() == node.input().shape.rank() && size >= 0 && begin > node.input().shape[axis] - size &&
           begin <= stored[axis] - size;
  }

  void locate(const Node& node) override {
    const Shape& input = node.input().shape;
    const steps::Indices begin = indices_of(node.input(1));
    for (int axis = 0; axis < input.rank(); ++axis) {
      FL_CHECK(begin[axis] >= 0 && begin[axis] <= input[axis] - slice_.size[axis], "a slice of size ", slice_.size,
               " at ", begin, " does not fit in shape ", input, " along axis ", axis);
      slice_.begin[axis] = static_cast<int32_t>(begin[axis]);
    }
  }
};

// NumPy's indexing. Entry i of begin, end and strides is an ellipsis, a new axis, an index or a range, by the masks.
class StridedSlice final : public Slicing {
 public:
  explicit StridedSlice(const Node& node)
      : begin_mask_(node.options().integer("begin_mask")),
        end_mask_(node.options().integer("end_mask")),
        ellipsis_mask_(node.options().integer("ellipsis_mask")),
        new_axis_mask_(node.options().integer("new_axis_mask") & ~ellipsis_mask_),
        shrink_mask_(node.options().integer("shrink_axis_mask")),
        end_is_length_(node.options().boolean("offset")) {}

  void infer(Node& node) override {
    node.expect_counts(4, 1);
    expect_same_type(node.input(), node.output());
    const int64_t entries = node.input(1).elements();
    FL_CHECK(entries <= 2 * kMaxRank, "begin has ", entries, " entries, more than any tensor has axes");
    expect_indices(node.input(1), "begin");
    expect_indices(node.input(2), entries, "end");
    expect_indices(node.input(3), entries, "strides");

    const uint32_t all = (1U << entries) - 1;
    const uint32_t on_axes = all & ~ellipsis_mask_ & ~new_axis_mask_;
    const uint32_t ranges = on_axes & ~shrink_mask_;
    const bool end_sizes = (ranges & ~end_mask_) != 0;
    const bool begin_sizes = (ranges & ~begin_mask_ & (end_is_length_ ? end_mask_ : all)) != 0;
    moves_ = !begin_sizes && !node.input(1).constant && (on_axes & ~begin_mask_) != 0;
    const bool reads_begin = !moves_ && (on_axes & ~begin_mask_) != 0;
    if (!node.require_values({reads_begin ? 1 : 3, end_sizes ? 2 : 3, 3})) return;

    const Shape& input = node.input().shape;
    const int unnamed_axes = input.rank() - std::popcount(on_axes);
    FL_CHECK(unnamed_axes >= 0, "cannot slice ", std::popcount(on_axes), " axes of shape ", input);
    FL_CHECK(std::popcount(all & ellipsis_mask_) <= 1, "ellipsis_mask is ", ellipsis_mask_,
             ": only one ellipsis is allowed");
    slice_ = {.size = input};
    slice_.stride.fill(1);
    entry_of_axis_.fill(-1);
    Shape shape;
    int axis = 0;
    for (int entry = 0; entry < entries; ++entry) {
      if (has(ellipsis_mask_, entry)) {
        for (int i = 0; i < unnamed_axes; ++i) shape.push_back(input[axis++]);
      } else if (has(new_axis_mask_, entry)) {
        shape.push_back(1);
      } else {
        measure(node, entry, axis);
        if (!has(shrink_mask_, entry)) shape.push_back(slice_.size[axis]);
        ++axis;
      }
    }
    while (axis < input.rank()) shape.push_back(input[axis++]);
    if (!moves_) locate(node);
    node.output().shape = shape;
  }

 private:
  static bool has(uint32_t mask, int entry) { return (mask >> entry & 1) != 0; }

  // A bound counted from the end if negative, and held to one step outside the axis.
  static int64_t bound(int64_t value, int64_t size, bool forward) {
    if (value < 0) value += size;
    return forward ? std::clamp<int64_t>(value, 0, size) : std::clamp<int64_t>(value, -1, size - 1);
  }

  int64_t first_index(const Node& node, int entry, int axis) const {
    const int64_t size = node.input().shape[axis];
    const bool forward = slice_.stride[axis] > 0;
    if (has(begin_mask_, entry)) return forward ? 0 : size - 1;
    return bound(indices_of(node.input(1))[entry], size, forward);
  }

  // Sets an axis's stride and size.
  void measure(const Node& node, int entry, int axis) {
    const int64_t size = node.input().shape[axis];
    const int64_t stride = std::clamp<int64_t>(indices_of(node.input(3))[entry], -INT32_MAX, INT32_MAX);
    FL_CHECK(stride != 0, "the strides ", indices_of(node.input(3)), " include a zero");
    const bool forward = stride > 0;
    entry_of_axis_[axis] = entry;
    slice_.stride[axis] = static_cast<int32_t>(stride);
    if (has(shrink_mask_, entry)) return slice_.size.set(axis, 1);

    int64_t length = 0;
    if (has(end_mask_, entry)) {
      length = (forward ? size : -1) - first_index(node, entry, axis);
    } else if (end_is_length_) {
      length = std::clamp<int64_t>(indices_of(node.input(2))[entry], -INT32_MAX, INT32_MAX);
    } else {
      length = bound(indices_of(node.input(2))[entry], size, forward) - first_index(node, entry, axis);
    }
    slice_.size.set(axis, divide_up(std::max<int64_t>(forward ? length : -length, 0), std::abs(stride)));
  }

  void locate(const Node& node) override {
    const Shape& input = node.input().shape;
    for (int axis = 0; axis < input.rank(); ++axis) {
      const int entry = entry_of_axis_[axis];
      if (entry < 0 || slice_.size[axis] == 0) continue;
      const int64_t first = first_index(node, entry, axis);
      const int64_t last = first + int64_t{slice_.size[axis] - 1} * slice_.stride[axis];
      FL_CHECK(std::min(first, last) >= 0 && std::max(first, last) < input[axis], "a slice of size ", slice_.size[axis],
               " from index ", has(begin_mask_, entry) ? first : indices_of(node.input(1))[entry],
               " is out of range for axis ", axis, " of shape ", input);
      slice_.begin[axis] = static_cast<int32_t>(first);
    }
  }

  uint32_t begin_mask_;
  uint32_t end_mask_;
  uint32_t ellipsis_mask_;
  uint32_t new_axis_mask_;
  uint32_t shrink_mask_;
  bool end_is_length_;
  ir::PerAxis entry_of_axis_{};  // -1 for an axis that is taken whole
};

class Reverse final : public Slicing {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_same_type(node.input(), node.output());
    expect_indices(node.input(1), "the list of axes");
    if (!node.require_values({1})) return;
    const Shape& input = node.input().shape;
    const steps::Indices axes = indices_of(node.input(1));
    slice_ = {.size = input};
    slice_.stride.fill(1);
    for (int64_t i = 0; i < axes.size(); ++i) {
      const int axis = input.axis(axes[i]);
      FL_CHECK(slice_.stride[axis] == 1, "the list of axes ", axes, " repeats axis ", axis);
      slice_.begin[axis] = std::max(input[axis] - 1, 0);
      slice_.stride[axis] = -1;
    }
    node.output().shape = input;
  }
};

const bool kRegistered = register_kernel<Slice>("SLICE", {.types = kAnyType}) &&
                         register_kernel<StridedSlice>("STRIDED_SLICE", {.types = kAnyType}) &&
                         register_kernel<Reverse>("REVERSE_V2", {.types = kAnyType});

}  // namespace
}  // namespace fastlite::kernels
