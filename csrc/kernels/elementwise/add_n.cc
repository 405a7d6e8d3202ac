#include <algorithm>

#include "compute/elementwise/elementwise.h"
#include "kernels/support/checks.h"
#include "steps/elementwise/map_step.h"

namespace fastlite::kernels {
namespace {

class AddN final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, std::max(node.input_count(), 2), 1);
    const Tensor& first = node.input();
    expect_type(first, {DType::kFloat32, DType::kInt32}, "the first input");
    expect_same_type(first, node.output());
    for (int i = 1; i < node.input_count(); ++i) {
      expect_same_type(first, node.input(i));
      expect_shape(node.input(i), first.shape, "an input");
    }
    node.output().shape = first.shape;
    add_ = first.type == DType::kFloat32 ? compute::float_binary(BinaryKind::kAdd)
                                         : compute::integer_binary(BinaryKind::kAdd, first.type);
  }

  void eval(Node& node) override {
    // A block of the sum stays in the cache while every input is added to it.
    constexpr int64_t kBlock = 2048;
    constexpr size_t kElementSize = 4;
    node.pool().split(node.output().elements(), steps::kCheapGrain, [&](int64_t begin, int64_t end, int) {
      for (int64_t first = begin; first < end; first += kBlock) {
        const auto at = [&](const Tensor& tensor) { return tensor.data + first * kElementSize; };
        for (int i = 1; i < node.input_count(); ++i) {
          add_.apply(at(i == 1 ? node.input() : node.output()), at(node.input(i)), at(node.output()),
                     std::min(kBlock, end - first));
        }
      }
    });
  }

 private:
  compute::Map add_;
};

const bool kRegistered = register_kernel<AddN>("ADD_N", {.types = "float32 int32"});

}  // namespace
}  // namespace fastlite::kernels
