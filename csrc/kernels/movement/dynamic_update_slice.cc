#include <algorithm>
#include <functional>

#include "compute/movement/strided_copy.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::kernels {
namespace {

// An update that would cross the operand's edge is moved inside.
class DynamicUpdateSlice final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(3, 1);
    expect_same_type(node.input(0), node.output());
    expect_same_type(node.input(1), node.output());
    const Shape& operand = node.input(0).shape;
    const Shape& update = node.input(1).shape;
    expect_indices(node.input(2), operand.rank(), "the start");
    FL_CHECK(std::ranges::equal(update, operand, std::less_equal()), "an update of shape ", update,
             " does not fit in shape ", operand);
    node.output().shape = operand;

    element_bytes_ = unpacked_size(node.output().type);
    strides_ = compute::dense_strides(operand);
    const compute::Strides from = compute::dense_strides(update);
    compute::CopyAxes axes;
    for (int axis = 0; axis < operand.rank(); ++axis) axes.push_back({update[axis], from[axis], strides_[axis]});
    copy_ = compute::StridedCopy(axes, element_bytes_);
  }

  void eval(Node& node) override {
    const Tensor& operand = node.input(0);
    const Tensor& update = node.input(1);
    const steps::Indices corner = indices_of(node.input(2));
    std::byte* const output = output_.room(node.output());
    if (output != operand.data)
      compute::copy_bytes(operand_.read(operand), output, operand.elements() * element_bytes_, node.pool());
    if (update.elements() > 0) {
      int64_t start = 0;
      for (int axis = 0; axis < corner.size(); ++axis) {
        start += std::clamp<int64_t>(corner[axis], 0, operand.shape[axis] - update.shape[axis]) * strides_[axis];
      }
      copy_.run(update_.read(update), output + start * element_bytes_, node.pool());
    }
    output_.store(node.output());
  }

 private:
  size_t element_bytes_ = 0;
  compute::Strides strides_{};
  compute::StridedCopy copy_;
  Elements operand_;
  Elements update_;
  Elements output_;
};

const bool kRegistered = register_kernel<DynamicUpdateSlice>("DYNAMIC_UPDATE_SLICE", {.types = kAnyType});

}  // namespace
}  // namespace fastlite::kernels
