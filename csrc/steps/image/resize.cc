#include "steps/image/resize.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "base/error.h"
#include "compute/image/resize.h"
#include "steps/image/image_step.h"

namespace fastlite::steps {
namespace {

using compute::Sample;
using Method = compute::Resampling::Method;

// Where the outputs along one axis fall among the inputs.
class Axis {
 public:
  Axis(const ir::Resize& resize, int inputs, int outputs) : resize_(resize), last_(inputs - 1) {
    const int shortening = resize.align_corners && outputs > 1 ? 1 : 0;
    const int64_t from = inputs - shortening;
    const int64_t to = outputs - shortening;
    scale_ = static_cast<float>(from) / static_cast<float>(to);
    scale_in_1024ths_ = (from * 1024 + to / 2) / to;
  }

  Sample nearest(int output) const {
    const float position = (static_cast<float>(output) + (resize_.half_pixel_centers ? 0.5F : 0.0F)) * scale_;
    const int index = inside(resize_.align_corners ? std::round(position) : std::floor(position));
    return {index, index, 0};
  }

  Sample linear(int output) const {
    const auto index = static_cast<float>(output);
    return around(resize_.half_pixel_centers ? (index + 0.5F) * scale_ - 0.5F : index * scale_);
  }

  Sample fixed_point(int output) const {
    const int64_t offset = resize_.half_pixel_centers ? scale_in_1024ths_ / 2 - 512 : 0;
    return around(static_cast<double>(output * scale_in_1024ths_ + offset) / 1024);
  }

 private:
  int inside(double index) const { return static_cast<int>(std::clamp<double>(index, 0, last_)); }

  Sample around(double position) const {
    const int low = inside(std::floor(position));
    return {low, inside(std::ceil(position)), static_cast<float>(std::min(position - low, 1.0))};
  }

  ir::Resize resize_;
  int last_;
  float scale_;
  int64_t scale_in_1024ths_;
};

Method choose_method(const ir::Op& op, Rounding rounding) {
  const DType type = op.input().type;
  if (op.as<ir::Resize>()->kind == ir::Resize::Kind::kNearest) return Method::kNearest;
  if (type == DType::kFloat32 || (is_8bit(type) && rounding == Rounding::kXnnpack)) return Method::kLinear;
  if (type == DType::kUInt8) return Method::kFourCorners;
  FL_CHECK(is_one_of(type, DType::kInt8, DType::kInt16), "bilinear resizing cannot take ", type);
  return Method::kFixedPoint;
}

std::vector<Sample> samples_along(int axis, const ir::Op& op, Method method) {
  std::vector<Sample> samples(op.output().shape[axis]);
  const Axis positions(*op.as<ir::Resize>(), op.input().shape[axis], op.output().shape[axis]);
  const auto sample = method == Method::kNearest      ? &Axis::nearest
                      : method == Method::kFixedPoint ? &Axis::fixed_point
                                                      : &Axis::linear;
  for (size_t i = 0; i < samples.size(); ++i) samples[i] = (positions.*sample)(static_cast<int>(i));
  return samples;
}

class ResizeStep final : public ImageStep {
 public:
  ResizeStep(const ir::Op& op, const Setup& setup, compute::Resampling resampling)
      : ImageStep(op, setup, resampling.scratch_bytes(), int64_t{2} * op.output().shape[2] * resampling.channels),
        resampling_(std::move(resampling)),
        resample_rows_(compute::resample_rows(resampling_)) {}

  // Indices may be stored without their last axis.
  bool splits_by_rows() const override { return ImageStep::splits_by_rows() && resampling_.index_size == 0; }

  Span input_rows(size_t /*input*/, Span output) const override {
    return {resampling_.rows[output.begin].low, resampling_.rows[output.end - 1].high + 1};
  }

 private:
  void compute_rows(const void* input, void* output, Span rows, std::byte* scratch) const override {
    resample_rows_(resampling_, input, output, rows, scratch);
  }

  compute::Resampling resampling_;
  compute::ResampleRows resample_rows_;
};

compute::Resampling describe(const ir::Op& op, Method method) {
  const ir::Tensor& input = op.input();
  return {
      method, input.type, input.shape[2], input.shape[3], samples_along(1, op, method), samples_along(2, op, method)};
}

const bool kRegistered = register_step<ir::Resize>([](const ir::Op& op, const Setup& setup) -> std::unique_ptr<Step> {
  return std::make_unique<ResizeStep>(op, setup, describe(op, choose_method(op, setup.rounding)));
});

}  // namespace

std::unique_ptr<Step> compile_resized_argmax(const ir::Op& resize, DType index_type, const Setup& setup) {
  compute::Resampling resampling = describe(resize, Method::kLinear);
  resampling.index_size = static_cast<int>(element_size(index_type));
  ir::Tensor indices = resize.output();
  indices.type = index_type;
  indices.shape.set(3, 1);
  return std::make_unique<ResizeStep>(ir::Op{resize.attributes, resize.inputs, {&indices}}, setup,
                                      std::move(resampling));
}

}  // namespace fastlite::steps
