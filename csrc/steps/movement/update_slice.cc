#include <algorithm>
#include <memory>
#include <optional>

#include "base/error.h"
#include "compute/movement/strided_copy.h"
#include "steps/movement/indices.h"
#include "steps/step.h"

namespace fastlite::steps {
namespace {

class UpdateSliceStep final : public Step {
 public:
  explicit UpdateSliceStep(const ir::Op& op)
      : whole_(op.input().shape),
        part_(op.input(1).shape),
        strides_(compute::dense_strides(whole_)),
        element_bytes_(element_size(op.output().type)),
        start_type_(op.input(2).type),
        start_axes_(op.input(2).elements()),
        clamps_(op.as<ir::UpdateSlice>()->clamps) {
    const compute::Strides from = compute::dense_strides(part_);
    compute::CopyAxes axes;
    for (int axis = 0; axis < whole_.rank(); ++axis) axes.push_back({part_[axis], from[axis], strides_[axis]});
    copy_ = compute::StridedCopy(axes, element_bytes_);
  }

  std::optional<size_t> updated_input(size_t /*output*/) const override { return 0; }

  void run(const ir::Arguments& arguments) override {
    const int64_t first = first_element(Indices(start_type_, arguments.inputs[2], start_axes_));
    auto* const output = arguments.output<std::byte>();
    if (output != arguments.inputs[0]) {
      compute::copy_bytes(arguments.inputs[0], output, whole_.elements() * element_bytes_, arguments.pool);
    }
    if (part_.elements() > 0) copy_.run(arguments.input<std::byte>(1), output + first * element_bytes_, arguments.pool);
  }

 private:
  int64_t first_element(const Indices& start) const {
    int64_t first = 0;
    for (int axis = 0; axis < start.size(); ++axis) {
      const int64_t inside = std::clamp<int64_t>(start[axis], 0, whole_[axis] - part_[axis]);
      FL_CHECK(clamps_ || inside == start[axis], "an update of shape ", part_, " at ", start, " does not fit in shape ",
               whole_);
      first += inside * strides_[axis];
    }
    return first;
  }

  Shape whole_;
  Shape part_;
  compute::Strides strides_;
  size_t element_bytes_;
  DType start_type_;
  int64_t start_axes_;
  bool clamps_;
  compute::StridedCopy copy_;
};

const bool kRegistered =
    register_step<ir::UpdateSlice>([](const ir::Op& op, const Setup& /*setup*/) -> std::unique_ptr<Step> {
      return std::make_unique<UpdateSliceStep>(op);
    });

}  // namespace
}  // namespace fastlite::steps
