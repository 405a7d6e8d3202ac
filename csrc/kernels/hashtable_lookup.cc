#include <algorithm>

#include "kernels/checks.h"
#include "kernels/elements.h"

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

  void eval(Node& node) override {
    // Beside a string output, this one is dynamic too.
    if (node.output(1).storage == Storage::kDynamic) node.output(1).resize(node.input(0).shape);
    const auto keys = node.input(1).values<const int32_t>();
    const std::byte* const table = table_.read(node.input(2));
    std::byte* row = output_.room(node.output(0));
    auto* hit = node.output(1).as<uint8_t>();
    for (const int32_t query : node.input(0).values<const int32_t>()) {
      const auto found = std::ranges::lower_bound(keys, query);
      *hit = found != keys.end() && *found == query ? 1 : 0;
      if (*hit++ != 0) {
        std::copy_n(table + (found - keys.begin()) * row_bytes_, row_bytes_, row);
      } else {
        std::fill_n(row, row_bytes_, std::byte{0});
      }
      row += row_bytes_;
    }
    output_.store(node.output(0));
  }

 private:
  size_t row_bytes_ = 0;
  Elements table_;
  Elements output_;
};

const bool kRegistered = register_kernel<HashtableLookup>("HASHTABLE_LOOKUP", {.types = kAnyType});

}  // namespace
}  // namespace fastlite::kernels
