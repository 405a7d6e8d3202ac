#include "compute/elementwise/complex.h"

#include "kernels/support/checks.h"

namespace fastlite::kernels {
namespace {

using compute::ComplexPart;

class Complex final : public Kernel {
 public:
  explicit Complex(ComplexPart part) : part_(part) {}

  void infer(Node& node) override {
    node.expect_counts(1, 1);
    const Tensor& input = node.input();
    expect_type(input, {DType::kComplex64, DType::kComplex128}, "the input");
    expect_type(node.output(), {input.type == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64}, "the output");
    node.output().shape = input.shape;
    map_ = compute::complex_part(part_, input.type);
  }

  void eval(Node& node) override { map_.apply(node.input().data, node.output().data, node.input().elements()); }

 private:
  ComplexPart part_;
  compute::Map map_;
};

constexpr KernelTraits kTraits{.types = "complex64 complex128"};
const bool kRegistered = register_kernel<Complex, ComplexPart::kReal>("REAL", kTraits) &&
                         register_kernel<Complex, ComplexPart::kImaginary>("IMAG", kTraits) &&
                         register_kernel<Complex, ComplexPart::kMagnitude>("COMPLEX_ABS", kTraits);

}  // namespace
}  // namespace fastlite::kernels
