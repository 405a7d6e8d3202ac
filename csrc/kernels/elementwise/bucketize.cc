#include <algorithm>
#include <array>

#include "kernels/support/checks.h"

namespace fastlite::kernels {
namespace {

class Bucketize final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_type(node.input(), {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64}, "the input");
    expect_type(node.output(), {DType::kInt32}, "the output");
    boundaries_ = node.options().reals("boundaries");
    const auto disorder = std::ranges::is_sorted_until(boundaries_);
    FL_CHECK(disorder == boundaries_.end(), "the boundaries must be sorted, but ", *disorder, " follows ",
             disorder[-1]);
    node.output().shape = node.input().shape;
  }

  void eval(Node& node) override {
    const DType type = node.input().type;
    if (type == DType::kFloat32) return place<float, float>(node);
    if (type == DType::kFloat64) return place<double, double>(node);
    type == DType::kInt32 ? place<int32_t, float>(node) : place<int64_t, float>(node);
  }

 private:
  // A binary search without branches: which way it goes cannot be predicted.
  template <typename T, typename Real>
  void place(Node& node) const {
    int32_t* bucket = node.output().as<int32_t>();
    std::span<const T> values = node.input().values<T>();
    // With few boundaries, it is quicker to count those below each of a vector of values.
    constexpr size_t kGroup = 8;
    for (; boundaries_.size() <= 16 && values.size() >= kGroup; values = values.subspan(kGroup)) {
      std::array<int32_t, kGroup> counts{};
      for (const float boundary : boundaries_) {
#pragma GCC unroll 8
        for (size_t i = 0; i < kGroup; ++i) counts[i] += !(static_cast<Real>(values[i]) < boundary);
      }
      bucket = std::ranges::copy(counts, bucket).out;
    }
    for (const T stored : values) {
      const auto value = static_cast<Real>(stored);
      size_t first = 0;
      for (size_t candidates = boundaries_.size() + 1; candidates > 1; candidates -= candidates / 2) {
        first += static_cast<size_t>(!(value < boundaries_[first + candidates / 2 - 1])) * (candidates / 2);
      }
      *bucket++ = static_cast<int32_t>(first);
    }
  }

  std::vector<float> boundaries_;
};

const bool kRegistered = register_kernel<Bucketize>("BUCKETIZE", {.types = "float32 float64 int32 int64"});

}  // namespace
}  // namespace fastlite::kernels
