#include <algorithm>

#include "compute/movement/strided_copy.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::kernels {
namespace {

// Reverses the first steps of each sequence in a batch, as many as its length.
class ReverseSequence final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_same_type(node.input(), node.output());
    const Shape& shape = node.input().shape;
    sequence_axis_ = shape.axis(node.options().integer("seq_dim"));
    batch_axis_ = shape.axis(node.options().integer("batch_dim"));
    FL_CHECK(sequence_axis_ != batch_axis_, "seq_dim and batch_dim are both ", batch_axis_);
    expect_indices(node.input(1), shape[batch_axis_], "the list of lengths");
    element_bytes_ = static_cast<int64_t>(element_size(node.input().type));
    node.output().shape = shape;
  }

  void eval(Node& node) override {
    const Shape& shape = node.input().shape;
    const steps::Indices lengths = indices_of(node.input(1));
    const int64_t steps = shape[sequence_axis_];
    const int first = std::min(sequence_axis_, batch_axis_);
    const int second = std::max(sequence_axis_, batch_axis_);
    const auto stride = [&](int axis) { return shape.elements(axis + 1, shape.rank()) * element_bytes_; };
    const int64_t step = stride(sequence_axis_);
    const int64_t entry = stride(batch_axis_);
    const int64_t run = stride(second);
    const int64_t outer_stride = stride(first - 1);
    const int64_t outer_count = shape.elements(0, first);
    const compute::CopyAxis between{shape.elements(first + 1, second), stride(second - 1), stride(second - 1)};

    for (int64_t batch = 0; batch < lengths.size(); ++batch) {
      const int64_t length = lengths[batch];
      FL_CHECK(length >= 0 && length <= steps, "length ", length, " (at position ", +batch, ") is out of range for ",
               steps, " steps");
      for (int64_t outer = 0; outer < outer_count; ++outer) {
        const std::byte* from = node.input().data + outer * outer_stride + batch * entry;
        std::byte* to = node.output().data + outer * outer_stride + batch * entry;
        if (length > 0) compute::copy_plane(from + (length - 1) * step, to, between, {length, -step, step}, run);
        compute::copy_plane(from + length * step, to + length * step, between, {steps - length, step, step}, run);
      }
    }
  }

 private:
  int sequence_axis_ = 0;
  int batch_axis_ = 0;
  int64_t element_bytes_ = 0;
};

const bool kRegistered = register_kernel<ReverseSequence>("REVERSE_SEQUENCE", {.types = kWholeByteTypes});

}  // namespace
}  // namespace fastlite::kernels
