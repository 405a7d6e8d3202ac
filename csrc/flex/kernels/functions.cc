// Functions of one real number that have no builtin operator.

#include <algorithm>
#include <cmath>

#include "compute/elementwise/special_functions.h"
#include "flex/rule.h"
#include "kernels/support/checks.h"

namespace fastlite::flex {
namespace {

struct Function {
  std::string_view name;
  double (*exact)(double);
  compute::Map (*of_floats)() = nullptr;  // on vectors, for those that networks apply to whole layers
};

constexpr Function kFunctions[] = {
    {"FlexAcos", [](double x) { return std::acos(x); }},
    {"FlexAcosh", [](double x) { return std::acosh(x); }},
    {"FlexAsin", [](double x) { return std::asin(x); }},
    {"FlexAsinh", [](double x) { return std::asinh(x); }},
    {"FlexAtan", [](double x) { return std::atan(x); }},
    {"FlexAtanh", [](double x) { return std::atanh(x); }},
    {"FlexCosh", [](double x) { return std::cosh(x); }},
    {"FlexErf", [](double x) { return std::erf(x); }, compute::error_function},
    {"FlexErfc", [](double x) { return std::erfc(x); }},
    {"FlexExpm1", [](double x) { return std::expm1(x); }},
    {"FlexLog1p", [](double x) { return std::log1p(x); }},
    {"FlexSinh", [](double x) { return std::sinh(x); }},
    {"FlexSoftplus", [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }, compute::softplus},
    {"FlexTan", [](double x) { return std::tan(x); }},
};

template <typename T>
compute::Map one_at_a_time(double (*function)(double)) {
  return compute::Map::from([function](compute::Map::Inputs inputs, void* output, size_t count) {
    const auto* x = static_cast<const T*>(inputs[0]);
    std::transform(x, x + count, static_cast<T*>(output), [&](T value) { return static_cast<T>(function(value)); });
  });
}

class Apply final : public Kernel {
 public:
  explicit Apply(const Node& node) : row_(*std::ranges::find(kFunctions, node.source().name, &Function::name)) {}

  void infer(Node& node) override {
    node.expect_counts(1, 1);
    kernels::expect_type(node.input(), {DType::kFloat32, DType::kFloat64}, "the input");
    kernels::expect_same_type(node.input(), node.output());
    node.output().shape = node.input().shape;
    if (node.input().type == DType::kFloat64) {
      map_ = one_at_a_time<double>(row_.exact);
    } else {
      map_ = row_.of_floats != nullptr ? row_.of_floats() : one_at_a_time<float>(row_.exact);
    }
  }

  void eval(Node& node) override {
    const int64_t grain = row_.of_floats != nullptr ? 16 << 10 : 1 << 10;
    const size_t size = element_size(node.input().type);
    node.pool().split(node.input().elements(), grain, [&](int64_t begin, int64_t end, int /*thread*/) {
      map_.apply(node.input().data + begin * size, node.output().data + begin * size, end - begin);
    });
  }

 private:
  const Function& row_;
  compute::Map map_;
};

const bool kRegistered = std::ranges::all_of(kFunctions, [](const Function& row) {
  return register_kernel<Apply>(row.name, {.types = "float32 float64", .custom = true}) &&
         add_rules("Functions", {{row.name.substr(kPrefix.size()), widened_kernel}});
});

}  // namespace
}  // namespace fastlite::flex
