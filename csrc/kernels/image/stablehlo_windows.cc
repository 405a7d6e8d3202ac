// StableHLO's gather and scatter. Both pair windows of an operand, at positions that an index tensor gives, with the
// parts of a packed tensor: the gather's result or the scatter's updates.

#include <algorithm>
#include <array>
#include <bitset>
#include <vector>

#include "base/function_ref.h"
#include "compute/conversion/convert.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"
#include "kernels/support/region.h"

namespace fastlite::kernels {
namespace {

using AxisSet = std::bitset<kMaxRank>;
using Point = std::array<int64_t, kMaxRank>;

AxisSet axis_set(const std::vector<int64_t>& axes, int rank, std::string_view option) {
  AxisSet set;
  for (const int64_t axis : axes) {
    FL_CHECK(axis >= 0 && axis < rank && !set[axis], option, " has axis ", axis,
             ", which is repeated or out of range for rank ", rank);
    set[axis] = true;
  }
  return set;
}

class IndexedWindows {
 public:
  // The options' names differ between the two operators.
  struct Names {
    std::string_view window_axes, dropped_axes, index_map;
  };

  IndexedWindows() = default;
  IndexedWindows(const Node& node, const Names& names) : index_map_(node.options().integers(names.index_map)) {
    expect_indices(node.input(1), "the index tensor");
    rank_ = node.input().shape.rank();
    const Shape& indices = node.input(1).shape;
    const int64_t vector_axis = node.options().integer("index_vector_dim");
    FL_CHECK(vector_axis >= 0 && vector_axis <= indices.rank(), "index_vector_dim is ", vector_axis,
             " for indices of shape ", indices);
    const compute::Strides strides = compute::dense_strides(indices);
    int64_t vector_size = 1;
    for (int axis = 0; axis < indices.rank(); ++axis) {
      if (axis != vector_axis) {
        batch_.push_back({indices[axis], strides[axis]});
      } else {
        vector_size = indices[axis];
        vector_stride_ = strides[axis];
      }
    }
    axis_set(index_map_, rank_, names.index_map);
    FL_CHECK(std::ssize(index_map_) == vector_size, names.index_map, " has ", index_map_.size(),
             " axes, but each index has ", vector_size);
    dropped_ = axis_set(node.options().integers(names.dropped_axes), rank_, names.dropped_axes);
    const int kept = rank_ - static_cast<int>(dropped_.count());
    packed_rank_ = batch_.size() + kept;
    FL_CHECK(packed_rank_ <= kMaxRank, "a tensor's rank is past the limit of ", kMaxRank);
    in_window_ = axis_set(node.options().integers(names.window_axes), packed_rank_, names.window_axes);
    FL_CHECK(static_cast<int>(in_window_.count()) == kept, names.window_axes, " has ", in_window_.count(),
             " axes; expected ", kept);
  }

  // Lays out windows of that shape, and returns the packed tensor's.
  Shape pack(const Shape& window) {
    Shape packed;
    walk([&](int, int axis) { packed.push_back(window[axis]); }, [&](int, int i) { packed.push_back(batch_[i].size); });
    const compute::Strides strides = compute::dense_strides(packed);
    walk([&](int at, int axis) { window_strides_[axis] = strides[at]; },
         [&](int at, int i) { batch_[i].to = strides[at]; });
    return packed;
  }

  // The window that a packed tensor of that shape implies.
  Shape window_of(const Shape& packed) const {
    FL_CHECK(packed.rank() == packed_rank_, "the updates have shape ", packed, "; expected rank ", packed_rank_);
    Shape window = Shape().padded_to(rank_);
    walk([&](int at, int axis) { window.set(axis, packed[at]); }, [](int, int) {});
    return window;
  }

  bool drops(int axis) const { return dropped_[axis]; }
  // In the packed tensor, for each of the operand's axes.
  const compute::Strides& window_strides() const { return window_strides_; }

  // Gives each window's corner in the operand, and its first element in the packed tensor.
  using Visit = FunctionRef<void(const Point& corner, int64_t packed)>;
  void for_each(const steps::Indices& indices, Visit visit, int level = 0, int64_t index = 0,
                int64_t packed = 0) const {
    if (level == batch_.size()) {
      Point corner{};
      for (int64_t i = 0; i < std::ssize(index_map_); ++i) corner[index_map_[i]] = indices[index + i * vector_stride_];
      return visit(corner, packed);
    }
    const compute::CopyAxis& axis = batch_[level];
    for (int64_t i = 0; i < axis.size; ++i)
      for_each(indices, visit, level + 1, index + i * axis.from, packed + i * axis.to);
  }

 private:
  // Pairs each axis of the packed tensor with one of the operand's, or with one of the batch's.
  void walk(FunctionRef<void(int, int)> on_window_axis, FunctionRef<void(int, int)> on_batch_axis) const {
    for (int at = 0, axis = 0, batch_axis = 0; at < packed_rank_; ++at) {
      if (!in_window_[at]) {
        on_batch_axis(at, batch_axis++);
        continue;
      }
      while (dropped_[axis]) ++axis;
      on_window_axis(at, axis++);
    }
  }

  std::vector<int64_t> index_map_;
  compute::CopyAxes batch_;  // from the indices to the packed tensor
  compute::Strides window_strides_{};
  int64_t vector_stride_ = 0;
  AxisSet dropped_;
  AxisSet in_window_;
  int rank_ = 0;
  int packed_rank_ = 0;
};

// A window that would cross the operand's edge is moved inside.
class Gather final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_same_type(node.input(), node.output());
    const Shape& operand = node.input().shape;
    windows_ = IndexedWindows(node, {"offset_dims", "collapsed_slice_dims", "start_index_map"});
    window_ = Shape(std::span<const int64_t>(node.options().integers("slice_sizes")));
    bool fits = window_.rank() == operand.rank();
    for (int axis = 0; fits && axis < operand.rank(); ++axis) {
      fits = window_[axis] <= operand[axis] && (window_[axis] == 1 || !windows_.drops(axis));
    }
    FL_CHECK(fits, "slice_sizes ", window_, " do not fit shape ", operand, " and collapsed_slice_dims");
    node.output().shape = windows_.pack(window_);

    strides_ = compute::dense_strides(operand);
    element_bytes_ = static_cast<int64_t>(element_size(node.input().type));
    compute::CopyAxes axes;
    for (int axis = 0; axis < operand.rank(); ++axis)
      axes.push_back({window_[axis], strides_[axis], windows_.window_strides()[axis]});
    copy_ = compute::StridedCopy(axes, element_bytes_);
  }

  void eval(Node& node) override {
    if (node.output().elements() == 0) return;
    const Tensor& operand = node.input();
    std::byte* const output = node.output().data;
    windows_.for_each(indices_of(node.input(1)), [&](const Point& corner, int64_t packed) {
      int64_t start = 0;
      for (int axis = 0; axis < window_.rank(); ++axis) {
        start += std::clamp<int64_t>(corner[axis], 0, operand.shape[axis] - window_[axis]) * strides_[axis];
      }
      copy_.run(operand.data + start * element_bytes_, output + packed * element_bytes_);
    });
  }

 private:
  IndexedWindows windows_;
  Shape window_;
  compute::Strides strides_{};
  int64_t element_bytes_ = 0;
  compute::StridedCopy copy_;
};

// The updates that fall outside the operand are left out.
class Scatter final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(3, 1);
    expect_same_type(node.input(), node.output());
    expect_same_type(node.input(2), node.output());
    working_type_ = node.input().type == DType::kFloat16 ? DType::kFloat32 : node.input().type;
    accumulator_ = compute::Accumulator(working_type_, region_combine(node, "update_computation_subgraph_index"));
    windows_ = IndexedWindows(node, {"update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"});
    window_ = windows_.window_of(node.input(2).shape);
    expect_shape(node.input(2), windows_.pack(window_), "the tensor of updates");
    node.output().shape = node.input().shape;
  }

  void prepare(Node& node) override {
    if (working_type_ == node.output().type) return;
    widen_ = compute::cast(node.output().type, working_type_);
    narrow_ = compute::cast(working_type_, node.output().type);
    node.request_scratch(byte_size(working_type_, node.input(0).shape) + byte_size(working_type_, node.input(2).shape));
  }

  void eval(Node& node) override {
    Tensor& output = node.output();
    if (!widen_) {
      compute::copy_bytes(node.input().data, output.data, bytes_of(output), node.pool());
      return apply_updates(node, node.input(2).data, output.data);
    }
    std::byte* const values = node.scratch();
    std::byte* const updates = values + byte_size(working_type_, output.shape);
    widen_.apply(node.input(0).data, values, output.elements());
    widen_.apply(node.input(2).data, updates, node.input(2).elements());
    apply_updates(node, updates, values);
    narrow_.apply(values, output.data, output.elements());
  }

 private:
  void apply_updates(const Node& node, const std::byte* updates, std::byte* values) const {
    if (node.input(2).elements() == 0) return;
    const Shape& shape = node.output().shape;
    const compute::Strides strides = compute::dense_strides(shape);
    const size_t bytes = element_size(working_type_);
    compute::CopyAxes inside;
    for (int axis = 0; axis < window_.rank(); ++axis)
      inside.push_back({window_[axis], windows_.window_strides()[axis], strides[axis]});
    const compute::CopyAxes whole = inside.merged(bytes);
    windows_.for_each(indices_of(node.input(1)), [&](const Point& corner, int64_t from) {
      int64_t to = 0;
      bool clipped = false;
      for (int axis = 0; axis < window_.rank(); ++axis) {
        if (corner[axis] <= -window_[axis] || corner[axis] >= shape[axis]) return;
        const int64_t first = std::max<int64_t>(corner[axis], 0);
        inside[axis].size = std::min<int64_t>(corner[axis] + window_[axis], shape[axis]) - first;
        clipped = clipped || inside[axis].size != window_[axis];
        from += (first - corner[axis]) * inside[axis].from;
        to += first * strides[axis];
      }
      if (clipped) return accumulator_.run(updates + from * bytes, values + to * bytes, inside.merged(bytes));
      accumulator_.run(updates + from * bytes, values + to * bytes, whole);
    });
  }

  IndexedWindows windows_;
  Shape window_;
  DType working_type_ = DType::kFloat32;
  compute::Accumulator accumulator_;
  compute::Map widen_;
  compute::Map narrow_;
};

const bool kRegistered =
    register_kernel<Gather>("STABLEHLO_GATHER", {.types = kWholeByteTypes}) &&
    register_kernel<Scatter>(
        "STABLEHLO_SCATTER",
        {.types = "float32 float64 float16 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"});

}  // namespace
}  // namespace fastlite::kernels
