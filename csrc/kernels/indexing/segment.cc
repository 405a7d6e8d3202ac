// Reductions over the rows that share a segment id.

#include <algorithm>
#include <limits>

#include "compute/reduction/accumulate.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::kernels {
namespace {

using compute::Combine;

// What a segment without rows holds.
template <typename T>
compute::Pattern identity(Combine combine) {
  T value = combine == Combine::kMultiply ? 1 : 0;
  if (combine == Combine::kMax) value = std::numeric_limits<T>::lowest();
  if (combine == Combine::kMin) value = std::numeric_limits<T>::max();
  return {&value, sizeof value};
}

class Segments final : public Kernel {
 public:
  Segments(Combine combine, bool sorted) : combine_(combine), sorted_(sorted) {}

  void infer(Node& node) override {
    node.expect_counts(sorted_ ? 2 : 3, 1);
    const Tensor& data = node.input(0);
    const Shape& ids = node.input(1).shape;
    expect_type(data, {DType::kFloat32, DType::kInt32}, "the input");
    expect_same_type(data, node.output());
    expect_indices(node.input(1), "the tensor of segment ids");
    if (!sorted_) expect_indices(node.input(2), 1, "the number of segments");
    FL_CHECK(ids.rank() <= data.shape.rank() && std::equal(ids.begin(), ids.end(), data.shape.begin()),
             "the segment ids have shape ", ids, ", which is not how the input's ", data.shape, " starts");
    if (!node.require_values({sorted_ ? 1 : 2})) return;

    Shape shape{sorted_ ? count_sorted(indices_of(node.input(1))) : indices_of(node.input(2))[0]};
    for (int axis = ids.rank(); axis < data.shape.rank(); ++axis) shape.push_back(data.shape[axis]);
    node.output().shape = shape;
    accumulator_ = compute::Accumulator(data.type, combine_);
    identity_ = data.type == DType::kFloat32 ? identity<float>(combine_) : identity<int32_t>(combine_);
  }

  void prepare(Node& node) override { node.request_scratch(byte_size(DType::kInt64, node.input(1).shape)); }

  void eval(Node& node) override {
    Tensor& output = node.output();
    const steps::Indices ids = indices_of(node.input(1));
    const int64_t segments = output.shape[0];
    auto* targets = reinterpret_cast<int64_t*>(node.scratch());
    for (int64_t i = 0; i < ids.size(); ++i) {
      targets[i] = ids[i];
      FL_CHECK(targets[i] < segments, "segment id ", targets[i], " (at position ", +i, ") is out of range for ",
               segments, " segments");
    }
    compute::fill(identity_, output.data, bytes_of(output));
    accumulator_.scatter(node.input().data, output.data, targets, ids.size(),
                         output.shape.elements(1, output.shape.rank()));
  }

 private:
  static int64_t count_sorted(const steps::Indices& ids) {
    int64_t last = 0;
    for (int64_t i = 0; i < ids.size(); last = ids[i++]) {
      FL_CHECK(ids[i] >= last && ids[i] < INT32_MAX, "segment id ", ids[i], " (at position ", +i,
               ") is out of order or out of range");
    }
    return ids.size() > 0 ? last + 1 : 0;
  }

  Combine combine_;
  bool sorted_;
  compute::Accumulator accumulator_;
  compute::Pattern identity_;
};

constexpr KernelTraits kTraits{.types = "float32 int32"};
const bool kRegistered = register_kernel<Segments, Combine::kAdd, true>("SEGMENT_SUM", kTraits) &&
                         register_kernel<Segments, Combine::kAdd, false>("UNSORTED_SEGMENT_SUM", kTraits) &&
                         register_kernel<Segments, Combine::kMultiply, false>("UNSORTED_SEGMENT_PROD", kTraits) &&
                         register_kernel<Segments, Combine::kMax, false>("UNSORTED_SEGMENT_MAX", kTraits) &&
                         register_kernel<Segments, Combine::kMin, false>("UNSORTED_SEGMENT_MIN", kTraits);

}  // namespace
}  // namespace fastlite::kernels
