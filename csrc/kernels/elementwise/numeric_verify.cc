#include <cmath>

#include "compute/elementwise/elementwise.h"
#include "kernels/support/checks.h"
#include "model/custom_options.h"
#include "steps/elementwise/maps.h"

namespace fastlite::kernels {
namespace {

// The quantization debugger's operator: the real values of a quantized tensor, less those of the float model.
class NumericVerify final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    const Tensor& input = node.input(0);
    expect_type(input, {DType::kInt8, DType::kUInt8, DType::kInt16, DType::kFloat16}, "the input");
    if (input.type != DType::kFloat16) expect_quantized(input, "the input");
    expect_type(node.input(1), {DType::kFloat32}, "the reference");
    node.output().type = DType::kFloat32;  // the converter stores the input's type
    FL_CHECK(node.input(1).elements() == input.elements(), "the input has shape ", input.shape,
             ", but the reference has ", node.input(1).shape);
    node.output().shape = input.shape;

    const model::CustomOptions options(node.source().custom_options);
    tolerance_ = static_cast<float>(options.real("tolerance", 0));
    enforced_ = options.boolean("log_if_failed") && tolerance_ >= 0.1F;
    subtract_ = compute::with_conversions(compute::float_binary(BinaryKind::kSub),
                                          {steps::to_real(input), {{}, sizeof(float)}}, {{}, sizeof(float)});
  }

  void eval(Node& node) override {
    const std::span<float> errors = node.output().values<float>();
    subtract_.apply(node.input(0).data, node.input(1).data, errors.data(), errors.size());
    const float allowed = tolerance_ * node.input().scale();
    for (size_t i = 0; enforced_ && i < errors.size(); ++i) {
      FL_CHECK(!(std::abs(errors[i]) > allowed), "element ", i, " is ", errors[i], " from its reference ",
               node.input(1).as<float>()[i], ", and the tolerance of ", tolerance_, " steps allows ", allowed);
    }
  }

 private:
  compute::Map subtract_;
  float tolerance_ = 0;  // in steps
  bool enforced_ = false;
};

const bool kRegistered =
    register_kernel<NumericVerify>("NumericVerify", {.types = "int8 uint8 int16 float16", .custom = true});

}  // namespace
}  // namespace fastlite::kernels
