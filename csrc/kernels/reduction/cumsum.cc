#include <array>
#include <cstring>

#include "compute/elementwise/elementwise.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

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
    constexpr int kLinesTogether = 4;
    const Shape& shape = node.input().shape;
    const int axis = shape.axis(indices_of(node.input(1))[0]);
    const int64_t length = shape[axis];
    const int64_t inner = shape.elements(axis + 1, shape.rank());
    const int64_t step = reverse_ ? -inner : inner;
    const int64_t start = reverse_ ? (length - 1) * inner : 0;
    if (shape.elements() == 0) return;
    const int64_t slabs = shape.elements(0, axis);
    const int64_t pitch = length * inner;
    const T* input = node.input().as<T>() + start;
    T* output = node.output().as<T>() + start;
    for (int64_t slab = 0; slab < slabs;) {
      const int64_t first = slab * pitch;
      if (inner >= kShortestVectorRow) {
        sum_rows(input + first, output + first, length, step, inner);
        ++slab;
        continue;
      }
      const bool together = slabs - slab >= kLinesTogether;
      for (int64_t at = first; at < first + inner; ++at) {
        together ? sum_lines<kLinesTogether>(input + at, output + at, length, step, pitch)
                 : sum_lines<1>(input + at, output + at, length, step, pitch);
      }
      slab += together ? kLinesTogether : 1;
    }
  }

  // Each addition waits for the last of its line, so several lines advance side by side.
  template <int kLines, typename T>
  void sum_lines(const T* input, T* output, int64_t length, int64_t step, int64_t pitch) const {
    if (exclusive_) {
      for (int line = 0; line < kLines; ++line) output[line * pitch] = 0;
      --length;
    }
    const int64_t delay = exclusive_ ? step : 0;
    std::array<T, kLines> totals{};
    for (int64_t i = 0, at = 0; i < length; ++i, at += step) {
#pragma GCC unroll 4
      for (int line = 0; line < kLines; ++line)
        output[line * pitch + at + delay] = totals[line] += input[line * pitch + at];
    }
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
