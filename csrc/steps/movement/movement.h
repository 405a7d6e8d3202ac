#pragma once

#include <cstddef>
#include <cstdint>

#include "base/shape.h"
#include "base/thread_pool.h"
#include "compute/movement/copy.h"
#include "compute/movement/strided_copy.h"
#include "ir/op.h"

// What the steps that move data share with each other, and with the kernels that have no lowered form.
namespace fastlite::steps {

// Whether `run_rows` can work on the tensor.
inline bool is_single_image(const ir::Tensor& tensor) { return tensor.shape.rank() == 4 && tensor.shape[0] == 1; }

// How many units of that size are worth a thread.
inline int64_t copy_grain(int64_t unit_bytes) { return compute::kBytesPerCopyTask / (unit_bytes + 1) + 1; }

// Several passes over this many bytes find them still in the first cache.
inline constexpr int64_t kCopyBlockBytes = 8 << 10;

// The stored form of a real zero.
compute::Pattern zero_pattern(const ir::Tensor& tensor);

compute::StridedCopy plan_transpose(const Shape& input, const ir::PerAxis& permutation, size_t element_bytes);

// The copy that starts at the element `slice_start` of the input.
compute::StridedCopy plan_slice(const Shape& input, const ir::Slice& slice, size_t element_bytes);
int64_t slice_start(const Shape& input, const ir::PerAxis& begin);

// compute::gather_runs into a dense destination, on the pool. Each row of the source has `choices` runs.
struct GatherSizes {
  int64_t rows = 1;
  int64_t choices = 0;
  int64_t picks = 0;
  int64_t run = 0;
};
void gather(const std::byte* from, const int64_t* indices, std::byte* to, const GatherSizes& sizes, ThreadPool& pool);

}  // namespace fastlite::steps
