#include <array>

#include "kernels/support/checks.h"

namespace fastlite::kernels {
namespace {

// Writes the index of each value that is not zero, and returns how many there are. It does not branch on the data.
template <typename T>
int64_t find_nonzero(const std::byte* data, int64_t count, int64_t* found) {
  int64_t total = 0;
  for (int64_t i = 0; i < count; ++i) {
    found[total] = i;
    total += reinterpret_cast<const T*>(data)[i] != 0 ? 1 : 0;
  }
  return total;
}

class Where final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_type(
        node.input(),
        {DType::kBool, DType::kFloat32, DType::kInt8, DType::kUInt8, DType::kInt32, DType::kUInt32, DType::kInt64},
        "the condition");
    expect_type(node.output(), {DType::kInt64}, "the output");
    node.set_outputs_dynamic();
  }

  void prepare(Node& node) override { node.request_scratch(byte_size(DType::kInt64, node.input().shape)); }

  void eval(Node& node) override {
    const Tensor& condition = node.input();
    const int bits = element_bits(condition.type);
    const auto find = condition.type == DType::kFloat32 ? find_nonzero<float>
                      : bits == 8                       ? find_nonzero<uint8_t>
                      : bits == 32                      ? find_nonzero<uint32_t>
                                                        : find_nonzero<uint64_t>;
    auto* found = reinterpret_cast<int64_t*>(node.scratch());
    const int64_t count = find(condition.data, condition.elements(), found);
    node.output().resize({count, condition.shape.rank()});
    if (condition.shape.rank() > 0) write_coordinates(found, count, condition.shape, node.output().as<int64_t>());
  }

 private:
  // The positions ascend, so a carry does the work of a division.
  static void write_coordinates(const int64_t* positions, int64_t count, const Shape shape, int64_t* out) {
    const int last = shape.rank() - 1;
    std::array<int64_t, kMaxRank> point{};
    int64_t row_start = 0;
    for (int64_t i = 0; i < count; ++i, out += shape.rank()) {
      while (positions[i] >= row_start + shape[last]) {
        row_start += shape[last];
        for (int axis = last - 1; ++point[axis] == shape[axis]; --axis) point[axis] = 0;
      }
      for (int axis = 0; axis < last; ++axis) out[axis] = point[axis];
      out[last] = positions[i] - row_start;
    }
  }
};

const bool kRegistered = register_kernel<Where>("WHERE", {.types = "bool float32 int8 uint8 int32 uint32 int64"});

}  // namespace
}  // namespace fastlite::kernels
