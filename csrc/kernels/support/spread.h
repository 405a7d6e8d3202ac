#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "compute/movement/strided_copy.h"
#include "core/kernel.h"

namespace fastlite::kernels {

// Places a tensor in a larger one, with gaps between its elements and margins around them. A negative margin crops.
class Spread {
 public:
  struct Axis {
    int64_t before = 0;
    int64_t after = 0;
    int64_t step = 1;  // from one element to the next
  };
  using Axes = std::array<Axis, kMaxRank>;

  Spread() = default;
  Spread(const ir::Tensor& input, const Axes& axes);

  const Shape& shape() const { return shape_; }
  bool changes_nothing() const { return changes_nothing_; }
  // `filler` is one element, for the gaps and margins.
  void run(const std::byte* input, const std::byte* filler, std::byte* output, ThreadPool& pool) const;

 private:
  Shape shape_;
  size_t element_bytes_ = 0;
  int64_t from_ = 0;
  int64_t to_ = 0;
  bool changes_nothing_ = true;
  compute::CopyAxis slabs_{1};  // the outermost axis, in elements, if its steps are long
  compute::StridedCopy copy_;   // of one slab
};

// An option that lists `count` values of 32 bits; all are `otherwise` where it is empty.
std::vector<int64_t> axis_options(const Node& node, std::string_view option, int count, int64_t otherwise);

}  // namespace fastlite::kernels
