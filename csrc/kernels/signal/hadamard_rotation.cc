#include <bit>
#include <cmath>

#include "compute/signal/hadamard.h"
#include "kernels/support/checks.h"
#include "model/custom_options.h"

namespace fastlite::kernels {
namespace {

constexpr int64_t kValuesPerTask = 16 << 10;

// Like LiteRT, it ignores the option "random_binary_vector", which quantizers fill with ones.
class HadamardRotation final : public Kernel {
 public:
  explicit HadamardRotation(const Node& node)
      : size_(model::CustomOptions(node.source().custom_options).integer("hadamard_size")) {
    FL_CHECK(size_ > 0 && size_ <= INT32_MAX && std::has_single_bit<uint64_t>(size_), "hadamard_size is ", size_,
             "; expected a power of two");
  }

  void infer(Node& node) override {
    node.expect_counts(1, 1);
    const Tensor& input = node.input();
    expect_type(input, {DType::kFloat32}, "the input");
    expect_same_type(input, node.output());
    FL_CHECK(input.elements() % size_ == 0, "an input of shape ", input.shape, " does not divide into runs of ", size_);
    node.output().shape = input.shape;
  }

  void eval(Node& node) override {
    const float* input = node.input().as<float>();
    auto* output = node.output().as<float>();
    const float factor = 1 / std::sqrt(static_cast<float>(size_));
    node.pool().split(node.input().elements() / size_, divide_up(kValuesPerTask, size_),
                      [&](int64_t begin, int64_t end, int /*thread*/) {
                        compute::hadamard_transform(input + begin * size_, (end - begin) * size_,
                                                    static_cast<int>(size_), factor, output + begin * size_);
                      });
  }

 private:
  int64_t size_;
};

const bool kRegistered =
    register_kernel<HadamardRotation>("aeq.hadamard_rotation", {.types = "float32", .custom = true});

}  // namespace
}  // namespace fastlite::kernels
