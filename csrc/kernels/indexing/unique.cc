#include <algorithm>
#include <bit>
#include <cmath>
#include <type_traits>

#include "compute/movement/copy.h"
#include "kernels/support/checks.h"

namespace fastlite::kernels {
namespace {

// A hash table's slots, at most half full, each with the number of a distinct value or -1.
struct Slots {
  explicit Slots(int64_t values) : bits(static_cast<int>(std::bit_width(static_cast<uint64_t>(values))) + 1) {}
  int64_t size() const { return int64_t{1} << bits; }
  int bits;
};

template <typename T>
uint64_t hash(T value) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  if constexpr (std::is_floating_point_v<T>) {
    // Values that count as one must hash alike. Adding zero turns -0 into 0.
    return std::isnan(value) ? 0 : hash(std::bit_cast<uint32_t>(value + 0.0F));
  } else {
    return static_cast<uint64_t>(value) * kGoldenRatio;
  }
}

// Numbers the distinct values in order of appearance, and writes where each first appears. NaNs count as one value.
template <typename T>
int64_t number_values(const Tensor& input, int32_t* table, int64_t* firsts, Tensor& numbers) {
  const T* values = input.as<T>();
  const int64_t count = input.elements();
  const Slots slots(count);
  std::fill_n(table, slots.size(), -1);
  const auto same = [](T a, T b) {
    return a == b || (std::is_floating_point_v<T> && std::isunordered(a, a) && std::isunordered(b, b));
  };
  int32_t distinct = 0;
  for (int64_t i = 0; i < count; ++i) {
    uint64_t slot = hash(values[i]) >> (64 - slots.bits);
    while (table[slot] >= 0 && !same(values[firsts[table[slot]]], values[i])) slot = (slot + 1) & (slots.size() - 1);
    if (table[slot] < 0) {
      firsts[distinct] = i;
      table[slot] = distinct++;
    }
    if (numbers.type == DType::kInt32) {
      numbers.as<int32_t>()[i] = table[slot];
    } else {
      numbers.as<int64_t>()[i] = table[slot];
    }
  }
  return distinct;
}

class Unique final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 2);
    expect_type(node.input(),
                {DType::kFloat32, DType::kInt8, DType::kUInt8, DType::kInt16, DType::kInt32, DType::kInt64},
                "the input");
    expect_rank(node.input(), 1, "the input");
    expect_same_type(node.input(), node.output(0));
    expect_type(node.output(1), {DType::kInt32, DType::kInt64}, "the output of indices");
    expect_stated_type(node, "idx_out_type", node.output(1));
    node.output(1).shape = node.input().shape;
    node.set_outputs_dynamic();
  }

  void prepare(Node& node) override {
    const int64_t count = node.input().elements();
    node.request_scratch(byte_size(DType::kInt64, {count + Slots(count).size() / 2}));
  }

  void eval(Node& node) override {
    const Tensor& input = node.input();
    const size_t bytes = element_size(input.type);
    const auto number = input.type == DType::kFloat32 ? number_values<float>
                        : bytes == 1                  ? number_values<uint8_t>
                        : bytes == 2                  ? number_values<uint16_t>
                        : bytes == 4                  ? number_values<uint32_t>
                                                      : number_values<uint64_t>;
    auto* firsts = reinterpret_cast<int64_t*>(node.scratch());
    node.output(1).resize(input.shape);
    const int64_t distinct =
        number(input, reinterpret_cast<int32_t*>(firsts + input.elements()), firsts, node.output(1));
    node.output(0).resize({distinct});
    compute::gather_runs(input.data, node.output(0).data, {}, firsts, distinct, bytes);
  }
};

const bool kRegistered = register_kernel<Unique>("UNIQUE", {.types = "float32 int8 uint8 int16 int32 int64"});

}  // namespace
}  // namespace fastlite::kernels
