#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "compute/winograd/winograd.h"
#include "ir/op.h"
#include "steps/gemm/packing.h"

namespace fastlite::steps::gemm {

// The products of a Winograd convolution. Each position's filter is a weighted sum of parts of the stored one, and all
// have the same shape. The weights and the bias are float constants.
class MixedFilters {
 public:
  // `part` is the shape, and `parts` has each part's runs. `mixing` has a row for each position.
  MixedFilters(const ir::Op& op, const Filter& part, std::span<const std::vector<int64_t>> parts,
               std::span<const compute::MixingWeights> mixing, const std::vector<ptrdiff_t>& run_offsets);

  size_t bytes() const { return packed_->size(); }
  const float* bias() const { return bias_.as<float>(); }

  // Stores plain sums, `pitch` floats apart.
  void multiply(int position, const float* input, std::span<const ptrdiff_t> pixel_offsets, float* sums,
                ptrdiff_t pitch) const;

 private:
  Packing packing_;
  std::vector<ptrdiff_t> slice_offsets_;
  std::shared_ptr<const Buffer> packed_;
  Buffer bias_;
  Buffer zeros_;
};

}  // namespace fastlite::steps::gemm
