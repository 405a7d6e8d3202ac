#include <algorithm>
#include <cmath>
#include <type_traits>

#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::kernels {
namespace {

template <typename T>
int64_t count_steps(const Node& node) {
  const T start = *node.input(0).as<T>();
  const T limit = *node.input(1).as<T>();
  const T delta = *node.input(2).as<T>();
  double count = -1;
  if ((delta > 0 && start <= limit) || (delta < 0 && start >= limit)) {
    if constexpr (std::is_integral_v<T>) {
      const auto distance = [](int64_t a, int64_t b) {
        return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
      };
      const uint64_t steps = start == limit ? 0 : (distance(start, limit) - 1) / distance(delta, 0) + 1;
      count = static_cast<double>(steps);
    } else {
      count = std::ceil((limit - start) / delta);
    }
  }
  FL_CHECK(count >= 0 && count <= INT32_MAX, "there is no range from ", start, " to ", limit, " in steps of ", delta);
  return static_cast<int64_t>(count);
}

// Floats are summed step by step, so that they round as LiteRT's do.
template <typename T>
void write_steps(const Node& node) {
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  auto value = static_cast<Sum>(*node.input(0).as<T>());
  const auto delta = static_cast<Sum>(*node.input(2).as<T>());
  for (T& element : node.output().values<T>()) {
    element = static_cast<T>(value);
    value += delta;
  }
}

class Range final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(3, 1);
    const DType type = node.output().type;
    expect_type(node.output(), {DType::kFloat32, DType::kInt32, DType::kInt64}, "the output");
    expect_one_value(node.input(0), node.output(), "the start");
    expect_one_value(node.input(1), node.output(), "the limit");
    expect_one_value(node.input(2), node.output(), "the step");
    if (!node.require_values({0, 1, 2})) return;
    if (type == DType::kFloat32) plan<float>(node);
    if (type == DType::kInt32) plan<int32_t>(node);
    if (type == DType::kInt64) plan<int64_t>(node);
  }

  void eval(Node& node) override { write_(node); }

 private:
  template <typename T>
  void plan(Node& node) {
    node.output().shape = {count_steps<T>(node)};
    write_ = write_steps<T>;
  }

  void (*write_)(const Node&) = nullptr;
};

const bool kRegistered = register_kernel<Range>("RANGE", {.types = "float32 int32 int64"});

}  // namespace
}  // namespace fastlite::kernels
