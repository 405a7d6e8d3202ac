#include "steps/gemm/float16_step.h"

#include <array>

#include "compute/convert.h"
#include "steps/gemm/product_step.h"
#include "steps/weights.h"

namespace fastlite::steps::gemm {
namespace {

class Float16Step final : public Step {
 public:
  Float16Step(const ir::Op& op, Geometry geometry, ir::Clamp clamp, const Setup& setup)
      : inputs_(geometry.y.inputs * geometry.input_channels),
        outputs_(geometry.y.outputs * geometry.output_channels),
        has_bias_(optional_bias(op) != nullptr) {
    const ir::Tensor input{.shape = op.input().shape, .constant = nullptr};
    const ir::Tensor output{.shape = op.output().shape, .constant = nullptr};
    ir::Op widened{op.attributes, op.inputs, {&output}};
    widened.inputs[0] = &input;
    product_ = std::make_unique<ProductStep>(widened, std::move(geometry), clamp, setup, Fusion{});
  }

  size_t scratch_bytes() const override { return padded(inputs_) + padded(outputs_) + product_->scratch_bytes(); }
  bool reads(size_t input) const override { return product_->reads(input); }

  void run(const ir::Arguments& arguments) override {
    const std::array<const void*, 3> inputs{arguments.scratch, arguments.inputs[1],
                                            has_bias_ ? arguments.inputs[2] : nullptr};
    void* const output = arguments.scratch + padded(inputs_);
    widen_.apply(arguments.inputs[0], arguments.scratch, inputs_);
    product_->run({inputs, {&output, 1}, arguments.scratch + padded(inputs_) + padded(outputs_), arguments.pool});
    narrow_.apply(output, arguments.outputs[0], outputs_);
  }

 private:
  static size_t padded(size_t floats) { return round_up(floats * sizeof(float), kAlignment); }

  size_t inputs_, outputs_;
  bool has_bias_;
  compute::Map widen_ = compute::cast(DType::kFloat16, DType::kFloat32);
  compute::Map narrow_ = compute::cast(DType::kFloat32, DType::kFloat16);
  std::unique_ptr<Step> product_;
};

}  // namespace

std::unique_ptr<Step> make_float16_step(const ir::Op& op, Geometry geometry, ir::Clamp clamp, const Setup& setup) {
  return std::make_unique<Float16Step>(op, std::move(geometry), clamp, setup);
}

}  // namespace fastlite::steps::gemm
