#include <optional>

#include "kernels/support/checks.h"
#include "kernels/support/lowered_kernel.h"
#include "steps/elementwise/maps.h"
#include "steps/general/general.h"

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
    if (!steps::is_float(output.type) && pool_.clamp != FloatRange{}) expect_quantized(output, "the output");

    const model::Options& options = node.options();
    const bool same = options.enumerator("padding") == "SAME";
    overhangs_ = false;
    const Sliding y = along(input.shape[1], options.integer("filter_height"), options.integer("stride_h"), same);
    const Sliding x = along(input.shape[2], options.integer("filter_width"), options.integer("stride_w"), same);
    pool_.y = y;
    pool_.x = x;
    output.shape = {input.shape[0], y.outputs, x.outputs, input.shape[3]};
  }

  std::optional<ir::Op> lower(const Node& node) const override {
    ir::Op op = make_op(node, pool_);
    if ((overhangs_ && pool_.kind != Kind::kMax) || steps::is_long_average(op)) return std::nullopt;
    return op;
  }

  void prepare(Node& node) override {
    if (lower(node)) return LoweredKernel::prepare(node);
    const ir::Op op = make_op(node, pool_);
    adopt(node, op, steps::compile_exact_pool(op, overhangs_));
  }

 private:
  // A VALID window that is larger than the input gives one output. Its average counts the overhang as zeros.
  Sliding along(int inputs, int64_t size, int64_t stride, bool same) {
    if (same || inputs == 0 || size <= inputs) return slide(inputs, size, stride, 1, same);
    Sliding axis = slide(static_cast<int>(size), size, stride, 1, false);
    axis.after = axis.size - inputs;
    overhangs_ = true;
    return axis;
  }

  ir::Pool pool_;
  bool overhangs_ = false;
};

constexpr KernelTraits kTraits{.types = "float32 float16 int8 uint8 int16"};
const bool kAverage = register_kernel<Pool, Kind::kAverage>("AVERAGE_POOL_2D", kTraits);
const bool kMax = register_kernel<Pool, Kind::kMax>("MAX_POOL_2D", kTraits);
const bool kL2 = register_kernel<Pool, Kind::kL2>("L2_POOL_2D", {.types = "float32"});

}  // namespace
}  // namespace fastlite::kernels
