#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::kernels {
namespace {

// Sorts ahead of a smaller value, and of an equal one further along the row.
struct WideEntry {
  WideEntry() = default;
  WideEntry(int64_t value, int32_t index) : key(~value), position(index) {}
  auto operator<=>(const WideEntry&) const = default;
  int32_t index() const { return position; }
  int64_t key;
  int32_t position;
};

// The same order in one word, for values of up to 32 bits.
struct NarrowEntry {
  NarrowEntry() = default;
  NarrowEntry(int32_t value, int32_t index) : word(int64_t{~value} * (int64_t{1} << 32) + index) {}
  NarrowEntry(float value, int32_t index) : NarrowEntry(ordered_bits(value), index) {}
  bool operator<(const NarrowEntry& other) const { return word < other.word; }
  int32_t index() const { return static_cast<int32_t>(word); }

  // NaN comes last, and the two zeros are equal.
  static int32_t ordered_bits(float value) {
    const auto bits = std::bit_cast<int32_t>(value);
    if (std::isnan(value)) return std::numeric_limits<int32_t>::min();
    return bits < 0 ? std::numeric_limits<int32_t>::min() - bits : bits;
  }
  int64_t word;
};

// Candidates collect up to this many, and are then cut back to the best k.
int64_t candidate_limit(int64_t k, int64_t length) { return std::min(2 * k + 16, length); }

// Leaves the row's best k in order at the start of `best`.
template <typename T, typename Entry>
void select_best(const T* row, int32_t length, int32_t k, Entry* best) {
  const auto limit = static_cast<int32_t>(candidate_limit(k, length));
  int32_t count = 0;
  for (; count < limit; ++count) best[count] = Entry(row[count], count);
  for (int32_t next = limit; next < length;) {
    std::nth_element(best, best + k - 1, best + count);
    count = k;
    const T bar = row[best[k - 1].index()];
    for (; next < length && count < limit; ++next) {
      if (row[next] <= bar) [[likely]]
        continue;
      best[count++] = Entry(row[next], next);
    }
  }
  if (count > k) std::nth_element(best, best + k - 1, best + count);
  std::sort(best, best + k);
}

template <typename T>
void top_rows(const Node& node, int64_t begin, int64_t end, std::byte* scratch) {
  using Entry = std::conditional_t<sizeof(T) == 8, WideEntry, NarrowEntry>;
  const int32_t length = node.input().shape.from_end(0);
  const int32_t k = node.output().shape.from_end(0);
  const Tensor& indices = node.output(1);
  T* const values = node.output(0).as<T>();
  auto* best = reinterpret_cast<Entry*>(scratch);
  for (int64_t i = begin; i < end; ++i) {
    const T* row = node.input().as<T>() + i * length;
    select_best(row, length, k, best);
    for (int64_t rank = 0, at = i * k; rank < k; ++rank, ++at) {
      const int32_t index = best[rank].index();
      values[at] = row[index];
      if (indices.type == DType::kInt32) {
        indices.as<int32_t>()[at] = index;
      } else {
        indices.as<int16_t>()[at] = static_cast<int16_t>(index);
      }
    }
  }
}

class TopK final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 2);
    const Tensor& input = node.input();
    expect_type(input, {DType::kFloat32, DType::kInt8, DType::kUInt8, DType::kInt16, DType::kInt32, DType::kInt64},
                "the input");
    expect_rank(input, 1, kMaxRank, "the input");
    expect_indices(node.input(1), 1, "k");
    expect_same_type(input, node.output(0));
    expect_type(node.output(1), {DType::kInt32, DType::kInt16}, "the output of indices");
    if (!node.require_values({1})) return;
    const int64_t k = std::max<int64_t>(indices_of(node.input(1))[0], 0);
    const int length = input.shape.from_end(0);
    FL_CHECK(k <= length, "k is ", k, ", but the last axis of shape ", input.shape, " is shorter");
    FL_CHECK(node.output(1).type == DType::kInt32 || length <= INT16_MAX + 1, "int16 cannot index a row of ", length);
    Shape shape = input.shape;
    shape.set(shape.rank() - 1, k);
    node.output(0).shape = node.output(1).shape = shape;
    thread_bytes_ = round_up(byte_size(DType::kInt64, {candidate_limit(k, length), 2}), kAlignment);
  }

  void prepare(Node& node) override { node.request_scratch(thread_bytes_ * node.pool().threads()); }

  void eval(Node& node) override {
    constexpr int64_t kValuesPerTask = 8192;
    if (node.output().elements() == 0) return;
    const int64_t length = node.input().shape.from_end(0);
    const auto rows = rows_of_type(node.input().type);
    node.pool().split(node.input().elements() / length, divide_up(kValuesPerTask, length),
                      [&](int64_t begin, int64_t end, int thread) {
                        rows(node, begin, end, node.scratch() + thread * thread_bytes_);
                      });
  }

 private:
  static decltype(&top_rows<float>) rows_of_type(DType type) {
    if (type == DType::kFloat32) return top_rows<float>;
    if (type == DType::kInt8) return top_rows<int8_t>;
    if (type == DType::kUInt8) return top_rows<uint8_t>;
    if (type == DType::kInt16) return top_rows<int16_t>;
    return type == DType::kInt32 ? top_rows<int32_t> : top_rows<int64_t>;
  }

  size_t thread_bytes_ = 0;
};

const bool kRegistered = register_kernel<TopK>("TOPK_V2", {.types = "float32 int8 uint8 int16 int32 int64"});

}  // namespace
}  // namespace fastlite::kernels
