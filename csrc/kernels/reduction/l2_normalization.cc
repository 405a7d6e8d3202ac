#include "compute/reduction/byte_normalization.h"
#include "compute/reduction/reduce.h"
#include "kernels/support/checks.h"
#include "steps/elementwise/map_step.h"

namespace fastlite::kernels {
namespace {

constexpr float kShortestLength = 1e-6F;

class L2Normalization final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    const Tensor& input = node.input();
    Tensor& output = node.output();
    expect_type(input, {DType::kFloat32, DType::kInt8, DType::kUInt8}, "the input");
    expect_same_type(input, output);
    FL_CHECK(fused_clamp(node) == FloatRange{}, "a fused activation is not supported");
    if (is_8bit(input.type)) {
      expect_quantized(input, "the input");
      const int middle = input.type == DType::kUInt8 ? 128 : 0;
      FL_CHECK(output.scale() == 1.0F / 128 && output.zero_point() == middle, "the output has scale ", output.scale(),
               " and zero point ", output.zero_point(), "; expected 1/128 and ", middle);
    }
    output.shape = input.shape;
  }

  void eval(Node& node) override {
    const Tensor& input = node.input();
    const Tensor& output = node.output();
    const int depth = input.shape.from_end(0);
    if (depth == 0) return;
    const int64_t grain = divide_up<int64_t>(steps::kCheapGrain, depth);
    node.pool().split(input.elements() / depth, grain, [&](int64_t begin, int64_t end, int) {
      const int64_t first = begin * depth;
      const int64_t rows = end - begin;
      if (input.type == DType::kFloat32) {
        compute::l2_normalize(input.as<float>() + first, output.as<float>() + first, rows, depth, kShortestLength);
      } else if (input.type == DType::kInt8) {
        compute::l2_normalize_bytes(input.as<int8_t>() + first, output.as<int8_t>() + first, rows, depth,
                                    input.zero_point());
      } else {
        compute::l2_normalize_bytes(input.as<uint8_t>() + first, output.as<uint8_t>() + first, rows, depth,
                                    input.zero_point());
      }
    });
  }
};

const bool kRegistered = register_kernel<L2Normalization>("L2_NORMALIZATION", {.types = "float32 int8 uint8"});

}  // namespace
}  // namespace fastlite::kernels
