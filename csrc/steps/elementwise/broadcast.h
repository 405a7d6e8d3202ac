#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "base/function_ref.h"
#include "base/shape.h"
#include "base/thread_pool.h"

namespace fastlite::steps {

// Walks an output in blocks, and presents each operand's part of a block as a dense array. An operand that is not
// dense there is spread out in a buffer, which is kept while the next blocks need the same values: so a scalar or a
// few channels cost nothing in the loops, and those need only one form.
class Broadcast {
 public:
  static constexpr size_t kMostOperands = 16;
  static constexpr size_t kBlockBytes = 4096;
  static constexpr size_t kBufferBytes = kBlockBytes + kReadSlack;

  struct Operand {
    Shape shape;
    size_t element_size = 0;
    int64_t pitch = 0;  // elements from one row along the last axis to the next, if they are not adjacent
  };
  // `first` is the index in the output of the block's first element.
  using Body = FunctionRef<void(const void* const* operands, int64_t first, size_t count)>;

  // Where `longest_block` is 0, dense operands make one block of any length. With `whole_rows` no block ends within
  // the last axis, which must fit in one.
  Broadcast(const Shape& output, std::span<const Operand> operands, int64_t longest_block = 0, bool whole_rows = false);

  // A walk starts and ends at multiples of this many elements. It divides the size of each leading index's part.
  int64_t unit() const { return unit_; }

  size_t buffer_bytes() const { return buffers_ * kBufferBytes; }

  // Divides all the units among the threads, in ranges of about `grain` or more.
  void share(ThreadPool& pool, int64_t grain, FunctionRef<void(int64_t first, int64_t end, int thread)> body) const;
  void walk(const void* const* operands, int64_t first_unit, int64_t end_unit, std::byte* buffers, Body body) const;

 private:
  using Steps = std::array<int64_t, kMaxRank>;
  struct Source {
    Steps strides{};  // in bytes
    size_t element_size = 0;
    int buffer = -1;
  };

  void merge_axes(const Shape& output, std::span<const Operand> operands, bool whole_rows);
  bool is_dense_from(const Source& source, int axis) const;
  void spread(const Source& source, int axis, int64_t count, const std::byte* from, std::byte* to) const;

  Steps sizes_{};
  int rank_ = 0;
  int split_axis_ = 0;  // a block is a range along this axis, with all of the later ones
  int64_t unit_ = 1;
  int64_t units_ = 0;
  int64_t block_units_ = 1;
  int buffers_ = 0;
  std::vector<Source> sources_;
};

}  // namespace fastlite::steps
