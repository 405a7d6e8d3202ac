// The operators that only raise errors.

#include <algorithm>
#include <cmath>
#include <string>

#include "flex/attributes.h"
#include "flex/draft.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::flex {
namespace {

class Assert final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(node.input_count(), 0);
    kernels::expect_type(node.input(), {DType::kBool}, "the condition");
    FL_CHECK(node.input().elements() == 1, "the condition has shape ", node.input().shape, "; expected one value");
  }

  void eval(Node& node) override {
    if (*node.input().as<uint8_t>() != 0) return;
    std::string message = "the model's assertion failed";
    for (const Tensor* detail : node.inputs()) {
      if (detail == nullptr || detail->type != DType::kString) continue;
      for (const std::string_view piece : detail->strings()) message += text(": ", piece);
    }
    fail(message);
  }
};

// Passes its input on.
class Check : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    kernels::expect_same_type(node.input(), node.output());
    FL_CHECK(node.input().type != DType::kVariant, "type variant is not supported");
    node.output().shape = node.input().shape;
  }
  void eval(Node& node) override { node.output().assign(node.input()); }
};

class EnsureShape final : public Check {
 public:
  void infer(Node& node) override {
    Check::infer(node);
    const std::optional<Sizes> sizes = Attributes(node.source()).sizes("shape");
    const auto fits = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
    FL_CHECK(!sizes || std::ranges::equal(*sizes, node.input().shape, fits), "the model does not allow the shape ",
             node.input().shape, " here");
  }
};

class CheckNumerics final : public Check {
 public:
  void eval(Node& node) override {
    const Tensor& input = node.input();
    kernels::expect_type(input, {DType::kFloat32, DType::kFloat64}, "the input");
    const auto is_finite = [](auto value) { return std::isfinite(value); };
    FL_CHECK(input.type == DType::kFloat32 ? std::ranges::all_of(input.values<float>(), is_finite)
                                           : std::ranges::all_of(input.values<double>(), is_finite),
             "a value is infinite or not a number: ", Attributes(node.source()).string("message", ""));
    Check::eval(node);
  }
};

const bool kRegistered =
    register_kernel<Assert>("FlexAssert", {.types = kernels::kAnyType, .custom = true, .stateful = true}) &&
    register_kernel<EnsureShape>("FlexEnsureShape", {.types = kernels::kAnyType, .custom = true}) &&
    register_kernel<CheckNumerics>("FlexCheckNumerics", {.types = "float32 float64", .custom = true});

}  // namespace
}  // namespace fastlite::flex
