// Padding between the elements.

#include <vector>

#include "kernels/support/checks.h"
#include "kernels/support/elements.h"
#include "kernels/support/spread.h"

namespace fastlite::kernels {
namespace {

class Spreading : public Kernel {
 public:
  void eval(Node& node) final {
    spread_.run(node.input().data, node.input(filler_).data, node.output().data, node.pool());
  }

 protected:
  explicit Spreading(int filler) : filler_(filler) {}

  void check(const Node& node) const {
    node.expect_counts(filler_ + 1, 1);
    expect_same_type(node.input(), node.output());
    expect_one_value(node.input(filler_), node.output(), "the fill value");
  }
  void plan(Node& node, const Spread::Axes& axes) {
    spread_ = Spread(node.input(), axes);
    node.output().shape = spread_.shape();
  }

 private:
  int filler_;
  Spread spread_;
};

class Dilate final : public Spreading {
 public:
  Dilate() : Spreading(2) {}

  void infer(Node& node) override {
    check(node);
    expect_indices(node.input(1), node.input().shape.rank(), "the list of dilations");
    if (!node.require_values({1})) return;
    const steps::Indices dilations = indices_of(node.input(1));
    Spread::Axes axes;
    for (int i = 0; i < dilations.size(); ++i) axes[i].step = dilations[i];
    plan(node, axes);
  }
};

class StablehloPad final : public Spreading {
 public:
  StablehloPad() : Spreading(1) {}

  void infer(Node& node) override {
    check(node);
    const int rank = node.input().shape.rank();
    const std::vector<int64_t> low = axis_options(node, "edge_padding_low", rank, 0);
    const std::vector<int64_t> high = axis_options(node, "edge_padding_high", rank, 0);
    const std::vector<int64_t> interior = axis_options(node, "interior_padding", rank, 0);
    Spread::Axes axes;
    for (int i = 0; i < rank; ++i) axes[i] = {low[i], high[i], interior[i] + 1};
    plan(node, axes);
  }
};

const bool kRegistered = register_kernel<Dilate>("DILATE", {.types = kWholeByteTypes}) &&
                         register_kernel<StablehloPad>("STABLEHLO_PAD", {.types = kWholeByteTypes});

}  // namespace
}  // namespace fastlite::kernels
