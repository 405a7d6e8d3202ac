#include "kernels/support/checks.h"
#include "kernels/support/listed_types.h"
#include "kernels/support/lowered_kernel.h"

namespace fastlite::kernels {
namespace {

constexpr std::string_view kTypes = "float32 float16 bfloat16 int8 uint8 int16";

class Softmax final : public LoweredKernel {
 public:
  explicit Softmax(bool log) : log_(log) {}

  void infer(Node& node) override {
    node.expect_counts(1, 1);
    const Tensor& input = node.input();
    Tensor& output = node.output();
    expect_listed_type(input, kTypes, "the input");
    expect_rank(input, 1, kMaxRank, "the input");
    if (!is_8bit(input.type) || output.type != DType::kInt16) expect_same_type(input, output);
    if (is_8bit(input.type) || input.type == DType::kInt16) {
      expect_quantized(input, "the input");
      expect_quantized(output, "the output");
    }
    output.shape = input.shape;
  }

  std::optional<ir::Op> lower(const Node& node) const override {
    return make_op(node, ir::Softmax{log_ ? 1 : node.options().real("beta"), log_});
  }

 private:
  bool log_;
};

const bool kRegistered = register_kernel<Softmax, false>("SOFTMAX", {.types = kTypes}) &&
                         register_kernel<Softmax, true>("LOG_SOFTMAX", {.types = kTypes});

}  // namespace
}  // namespace fastlite::kernels
