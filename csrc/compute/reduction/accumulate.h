#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"
#include "compute/movement/strided_copy.h"

// A copy that combines each element with the one already in its place: the loop of scatters, segments and windows.
namespace fastlite::compute {

enum class Combine : uint8_t { kReplace, kAdd, kMultiply, kMax, kMin, kAnd, kOr };

class Accumulator {
 public:
  Accumulator() = default;
  // Integers wrap. Throws for a type that has no such operation.
  Accumulator(DType type, Combine combine);

  // Over axes in bytes, as `CopyAxes::merged` gives them. A destination stride may be zero.
  void run(const std::byte* from, std::byte* to, const CopyAxes& axes) const { run_from_axis(0, from, to, axes); }

  // Row i of the source goes into row `targets[i]` of the destination, or nowhere if that is negative. The rows have
  // `length` elements; with `repeats`, the source is one row.
  void scatter(const std::byte* from, std::byte* to, const int64_t* targets, int64_t count, int64_t length,
               bool repeats = false) const {
    const int64_t row = length * element_bytes_;
    loop_(from, to, {count, repeats ? 0 : row, row}, {length, element_bytes_, element_bytes_}, targets);
  }

  using Loop = void (*)(const std::byte* from, std::byte* to, CopyAxis rows, CopyAxis columns, const int64_t* targets);

 private:
  void run_from_axis(int axis, const std::byte* from, std::byte* to, const CopyAxes& axes) const;

  Loop loop_ = nullptr;
  int64_t element_bytes_ = 0;
};

}  // namespace fastlite::compute
