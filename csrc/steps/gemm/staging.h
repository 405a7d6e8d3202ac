#pragma once

#include <cstddef>
#include <cstdint>

#include "compute/conversion/dynamic_quantization.h"
#include "compute/gemm/gemm.h"
#include "ir/hybrid.h"
#include "steps/gemm/geometry.h"
#include "steps/step.h"

namespace fastlite::steps::gemm {

// Presents rows of the input as the kernels read them: padded, and as floats, bfloat16s or DotBytes. An input that
// already is so is read where it lies; otherwise a band at a time is copied, while it fits in the cache.
class Staging {
 public:
  Staging(const ir::Op& op, const Geometry& geometry, const Setup& setup, bool always_copies = false);

  bool copies() const { return copies_; }
  // Of the rows as presented.
  compute::Operands operands() const { return operands_; }
  int element_size() const { return compute::operand_size(operands_); }
  ptrdiff_t pixel_bytes() const { return pixel_bytes_; }
  ptrdiff_t row_bytes() const { return row_bytes_; }
  int32_t zero_point() const { return zero_point_; }
  size_t scratch_bytes(int64_t rows) const;

  const std::byte* image(const std::byte* input, int64_t index) const { return input + index * height_ * source_row_; }
  compute::DynamicQuantization measure(const std::byte* image, ThreadPool& pool) const;

  // Returns where column 0 of the first row lies. A hybrid product either passes the image's quantization, or gets one
  // for each row.
  const std::byte* present(const std::byte* image, Interval rows, std::byte* scratch,
                           compute::DynamicQuantization* quantization) const {
    return copies_ ? copy(image, rows, scratch, quantization) : image + rows.begin * source_row_;
  }

 private:
  enum class Conversion : uint8_t { kNone, kFlipSigns, kQuantize, kRound };

  const std::byte* copy(const std::byte* image, Interval rows, std::byte* scratch,
                        compute::DynamicQuantization* quantization) const;
  void convert(const std::byte* from, int64_t pixels, std::byte* to,
               const compute::DynamicQuantization* quantization) const;

  Conversion conversion_ = Conversion::kNone;
  compute::DynamicRule rule_{};
  bool each_row_;
  bool copies_;
  compute::Operands operands_ = compute::Operands::kBytes;
  int32_t zero_point_ = 0;
  int64_t height_, width_, channels_;
  ptrdiff_t source_row_;
  ptrdiff_t pixel_bytes_, row_bytes_;
  ptrdiff_t left_bytes_ = 0;
};

}  // namespace fastlite::steps::gemm
