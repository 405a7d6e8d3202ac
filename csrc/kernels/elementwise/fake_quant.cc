#include <algorithm>
#include <cmath>

#include "compute/conversion/convert.h"
#include "kernels/support/checks.h"

namespace fastlite::kernels {
namespace {

class FakeQuant final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_type(node.input(), {DType::kFloat32}, "the input");
    expect_same_type(node.input(), node.output());
    node.output().shape = node.input().shape;

    const float min = node.options().real("min");
    const float max = node.options().real("max");
    const int64_t bits = node.options().integer("num_bits");
    FL_CHECK(min < max && std::isfinite(max - min), "the range from ", min, " to ", max, " is empty or unbounded");
    FL_CHECK(bits >= 2 && bits <= 16, "num_bits is ", bits, "; expected 2 to 16");
    // The range moves so that zero is on the grid.
    const float lowest = node.options().boolean("narrow_range") ? 1 : 0;
    const auto highest = static_cast<float>((1 << bits) - 1);
    const float step = (max - min) / (highest - lowest);
    const float zero = std::round(std::clamp(lowest - min / step, lowest, highest));
    snap_ = compute::snap_to({{(lowest - zero) * step, (highest - zero) * step}, step});
  }

  void eval(Node& node) override { snap_.apply(node.input().data, node.output().data, node.input().elements()); }

 private:
  compute::Map snap_;
};

const bool kRegistered = register_kernel<FakeQuant>("FAKE_QUANT", {.types = "float32"});

}  // namespace
}  // namespace fastlite::kernels
