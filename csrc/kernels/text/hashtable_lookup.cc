#include <algorithm>

#include "compute/movement/copy.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::kernels {
namespace {

// Finds each query among sorted keys. One that is missing gets zeros, or an empty string.
class HashtableLookup final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(3, 2);
    expect_type(node.input(0), {DType::kInt32}, "the list of queries");
    expect_type(node.input(1), {DType::kInt32}, "the list of keys");
    expect_rank(node.input(0), 1, "the list of queries");
    expect_rank(node.input(2), 1, kMaxRank, "the table");
    Shape shape = node.input(2).shape;
    expect_shape(node.input(1), {shape[0]}, "the list of keys");
    expect_same_type(node.input(2), node.output(0));
    expect_type(node.output(1), {DType::kUInt8}, "the output of hits");
    row_bytes_ = shape.elements(1, shape.rank()) * unpacked_size(node.output(0).type);
    shape.set(0, node.input(0).elements());
    node.output(0).shape = shape;
    node.output(1).shape = node.input(0).shape;
  }

  void prepare(Node& node) override { node.request_scratch(byte_size(DType::kInt64, node.input(0).shape)); }

  void eval(Node& node) override {
    // Beside a string output, this one is dynamic too.
    give_shape(node.output(1), node.input(0).shape);
    const auto queries = node.input(0).values<const int32_t>();
    const auto keys = node.input(1).values<const int32_t>();
    auto* rows = reinterpret_cast<int64_t*>(node.scratch());
    std::byte* const output = output_.room(node.output(0));
    if (!keys.empty()) {
      search(keys, queries, rows);
      compute::gather_runs(table_.read(node.input(2)), output, {}, rows, std::ssize(queries), row_bytes_);
    }
    auto* hits = node.output(1).as<uint8_t>();
    for (size_t i = 0; i < queries.size(); ++i) {
      hits[i] = !keys.empty() && keys[rows[i]] == queries[i] ? 1 : 0;
      if (hits[i] == 0) std::fill_n(output + i * row_bytes_, row_bytes_, std::byte{0});
    }
    output_.store(node.output(0));
  }

 private:
  // Finds the last key that is not above each query. The searches advance together, without branches, and so overlap.
  static void search(std::span<const int32_t> keys, std::span<const int32_t> queries, int64_t* rows) {
    std::fill_n(rows, queries.size(), 0);
    for (int64_t candidates = std::ssize(keys); candidates > 1; candidates -= candidates / 2) {
      const int64_t half = candidates / 2;
      for (size_t i = 0; i < queries.size(); ++i)
        rows[i] += half & -static_cast<int64_t>(keys[rows[i] + half] <= queries[i]);
    }
  }

  size_t row_bytes_ = 0;
  Elements table_;
  Elements output_;
};

const bool kRegistered = register_kernel<HashtableLookup>("HASHTABLE_LOOKUP", {.types = kAnyType});

}  // namespace
}  // namespace fastlite::kernels
