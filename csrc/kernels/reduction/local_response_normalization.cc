#include <algorithm>
#include <cstdint>

#include "compute/reduction/response_normalization.h"
#include "kernels/support/checks.h"

namespace fastlite::kernels {
namespace {

class LocalResponseNormalization final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    const Tensor& input = node.input();
    expect_rank(input, 4, "the input");
    expect_type(input, {DType::kFloat32}, "the input");
    expect_same_type(input, node.output());
    const model::Options& options = node.options();
    const int64_t radius = options.integer("radius");
    FL_CHECK(radius >= 0, "the radius is ", radius, "; it cannot be negative");
    normalization_ = {input.shape[3], static_cast<int>(std::min<int64_t>(radius, input.shape[3])), options.real("bias"),
                      options.real("alpha"), options.real("beta")};
    node.output().shape = input.shape;
  }

  void prepare(Node& node) override { node.request_scratch(node.pool().threads() * normalization_.scratch_bytes()); }

  void eval(Node& node) override {
    constexpr int64_t kElementsPerTask = 8192;
    const int64_t channels = normalization_.channels;
    if (channels == 0) return;
    const auto normalize = [&](int64_t begin, int64_t end, int thread) {
      compute::normalize_responses(normalization_, node.input().as<float>() + begin * channels,
                                   node.output().as<float>() + begin * channels, end - begin,
                                   node.scratch() + thread * normalization_.scratch_bytes());
    };
    node.pool().split(node.input().elements() / channels, divide_up(kElementsPerTask, channels), normalize);
  }

 private:
  compute::ResponseNormalization normalization_{};
};

const bool kRegistered =
    register_kernel<LocalResponseNormalization>("LOCAL_RESPONSE_NORMALIZATION", {.types = "float32"});

}  // namespace
}  // namespace fastlite::kernels
