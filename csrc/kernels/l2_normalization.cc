#include <algorithm>

#include "base/fixed_functions.h"
#include "compute/reduce.h"
#include "kernels/checks.h"
#include "steps/elementwise/map_step.h"

namespace fastlite::kernels {
namespace {

constexpr float kShortestLength = 1e-6F;

// The output's steps are 1/128, from the middle of its range.
template <typename T>
void normalize_bytes(const T* input, T* output, int64_t rows, int depth, int32_t zero_point) {
  for (int64_t row = 0; row < rows; ++row, input += depth, output += depth) {
    int64_t squares = 0;
    for (int i = 0; i < depth; ++i) squares += (input[i] - zero_point) * (input[i] - zero_point);
    Multiplier factor = inverse_sqrt(saturate<int32_t>(squares));
    // The reference applies the 128 before rounding for uint8, and as a part of the factor for int8.
    constexpr bool kSigned = std::is_signed_v<T>;
    if (kSigned) factor.shift += 7;
    for (int i = 0; i < depth; ++i) {
      const int32_t steps = apply_multiplier((input[i] - zero_point) * (kSigned ? 1 : 128), factor);
      output[i] = saturate<T>(steps + (kSigned ? 0 : 128));
    }
  }
}

class L2Normalization final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    const Tensor& input = node.input();
    Tensor& output = node.output();
    expect_type(input, {DType::kFloat32, DType::kInt8, DType::kUInt8}, "the input");
    expect_same_type(input, output);
    FL_CHECK(fused_clamp(node) == ir::Clamp{}, "a fused activation is not supported");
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
        normalize_bytes(input.as<int8_t>() + first, output.as<int8_t>() + first, rows, depth, input.zero_point());
      } else {
        normalize_bytes(input.as<uint8_t>() + first, output.as<uint8_t>() + first, rows, depth, input.zero_point());
      }
    });
  }
};

const bool kRegistered = register_kernel<L2Normalization>("L2_NORMALIZATION", {.types = "float32 int8 uint8"});

}  // namespace
}  // namespace fastlite::kernels
