#include <cstring>

#include "compute/elementwise.h"
#include "kernels/checks.h"
#include "kernels/elements.h"

namespace fastlite::kernels {
namespace {

class CumulativeSum final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    const Tensor& input = node.input();
    expect_type(input, {DType::kFloat32, DType::kInt32, DType::kInt64}, "the input");
    expect_rank(input, 1, kMaxRank, "the input");
    expect_same_type(input, node.output());
    expect_indices(node.input(1), 1, "the axis");
    node.output().shape = input.shape;
    exclusive_ = node.options().boolean("exclusive");
    reverse_ = node.options().boolean("reverse");
    add_ = input.type == DType::kFloat32 ? compute::float_binary(BinaryKind::kAdd)
                                         : compute::integer_binary(BinaryKind::kAdd, input.type);
  }

  void eval(Node& node) override {
    const DType type = node.input().type;
    // Unsigned sums wrap.
    type == DType::kFloat32 ? sum<float>(node) : type == DType::kInt32 ? sum<uint32_t>(node) : sum<uint64_t>(node);
  }

 private:
  template <typename T>
  void sum(Node& node) const {
    constexpr int64_t kShortestVectorRow = 8;
    const Shape& shape = node.input().shape;
    const int axis = shape.axis(indices_of(node.input(1))[0]);
    const int64_t length = shape[axis];
    const int64_t inner = shape.elements(axis + 1, shape.rank());
    const int64_t step = reverse_ ? -inner : inner;
    const int64_t start = reverse_ ? (length - 1) * inner : 0;
    for (int64_t slab = 0, count = shape.elements(); slab < count; slab += length * inner) {
      const int64_t first = slab + start;
      const T* input = node.input().as<T>() + first;
      T* output = node.output().as<T>() + first;
      if (inner >= kShortestVectorRow) {
        sum_rows(input, output, length, step, inner);
      } else {
        for (int64_t column = 0; column < inner; ++column) sum_column(input + column, output + column, length, step);
      }
    }
  }

  template <typename T>
  void sum_column(const T* input, T* output, int64_t length, int64_t step) const {
    if (exclusive_) {
      *output = 0;
      output += step;
      --length;
    }
    T total = 0;
    int64_t i = 0;
    for (; step == 1 && i + 4 <= length; i += 4) {
#pragma GCC unroll 4
      for (int lane = 0; lane < 4; ++lane) output[i + lane] = total += input[i + lane];
    }
    for (; i < length; ++i) output[i * step] = total += input[i * step];
  }

  template <typename T>
  void sum_rows(const T* input, T* output, int64_t length, int64_t step, int64_t width) const {
    exclusive_ ? std::memset(output, 0, width * sizeof(T)) : std::memcpy(output, input, width * sizeof(T));
    for (int64_t i = 1; i < length; ++i) {
      add_.apply(output + (i - 1) * step, input + (exclusive_ ? i - 1 : i) * step, output + i * step, width);
    }
  }

  compute::Map add_;
  bool exclusive_ = false;
  bool reverse_ = false;
};

const bool kRegistered = register_kernel<CumulativeSum>("CUMSUM", {.types = "float32 int32 int64"});

}  // namespace
}  // namespace fastlite::kernels
