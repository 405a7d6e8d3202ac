#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/constant.h"
#include "compute/gemm/paired_gemm.h"
#include "steps/gemm/packing.h"

namespace fastlite::steps::gemm {

// A constant float32 filter, packed for compute/gemm/paired_gemm.h.
class PairedFilter {
 public:
  // Null unless that is faster for so many pixels than the plain packing, and about as accurate.
  static std::unique_ptr<PairedFilter> make(const Packing& plain, const Constant& weights,
                                            const std::vector<ptrdiff_t>& run_offsets, int64_t pixels);

  size_t scratch_bytes() const;
  // `gemm` gives the pixels, the bias and where the results go.
  void multiply(const compute::Gemm& gemm, Share share, std::byte* scratch) const;

 private:
  struct Packed;
  class Packer;

  std::shared_ptr<const Packed> packed_;
  std::vector<compute::Chunk> chunks_;
  std::vector<ptrdiff_t> step_offsets_;
  int depth_ = 0;
  int most_pixels_ = 0;  // that are balanced at once
};

}  // namespace fastlite::steps::gemm
