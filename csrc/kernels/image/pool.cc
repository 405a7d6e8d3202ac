#include <optional>

#include "kernels/support/checks.h"
#include "kernels/support/lowered_kernel.h"

namespace fastlite::kernels {
namespace {

using Kind = ir::Pool::Kind;

class Pool final : public LoweredKernel {
 public:
  explicit Pool(Kind kind) : pool_{kind, {}, {}, {}} {}

  void infer(Node& node) override {
    node.expect_counts(1, 1);
    const Tensor& input = node.input();
    Tensor& output = node.output();
    expect_rank(input, 4, "the input");
    if (pool_.kind == Kind::kL2) expect_type(input, {DType::kFloat32}, "the input");
    expect_type(input, {DType::kFloat32, DType::kFloat16, DType::kInt8, DType::kUInt8, DType::kInt16}, "the input");
    expect_same_type(input, output);
    pool_.clamp = fused_clamp(node);
    if (output.type != DType::kFloat32 && pool_.clamp != FloatRange{}) expect_quantized(output, "the output");

    const model::Options& options = node.options();
    const bool same = options.enumerator("padding") == "SAME";
    const Sliding y = slide(input.shape[1], options.integer("filter_height"), options.integer("stride_h"), 1, same);
    const Sliding x = slide(input.shape[2], options.integer("filter_width"), options.integer("stride_w"), 1, same);
    pool_.y = y;
    pool_.x = x;
    output.shape = {input.shape[0], y.outputs, x.outputs, input.shape[3]};
  }

  std::optional<ir::Op> lower(const Node& node) const override { return make_op(node, pool_); }

 private:
  ir::Pool pool_;
};

constexpr KernelTraits kTraits{.types = "float32 float16 int8 uint8 int16"};
const bool kAverage = register_kernel<Pool, Kind::kAverage>("AVERAGE_POOL_2D", kTraits);
const bool kMax = register_kernel<Pool, Kind::kMax>("MAX_POOL_2D", kTraits);
const bool kL2 = register_kernel<Pool, Kind::kL2>("L2_POOL_2D", {.types = "float32"});

}  // namespace
}  // namespace fastlite::kernels
