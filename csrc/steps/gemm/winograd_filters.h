#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "compute/winograd/winograd.h"
#include "ir/op.h"
#include "steps/gemm/packing.h"

namespace fastlite::steps::gemm {

// The products of a Winograd convolution: one for each position of a tile, and the plain one for risky tiles. The
// weights and the bias are float constants.
class WinogradFilters {
 public:
  // The plain product reads a patch of the input, which is this many pixels wide.
  static constexpr int kPatchColumns = compute::kTilePixelsMultiple + 2;

  WinogradFilters(const ir::Op& op, int tile_size);

  int positions() const { return positions_; }  // without those of the check
  size_t position_bytes() const { return (positions_ + compute::kCheckPositions) * tap_.packing.bytes(); }
  const float* bias() const { return terms_of(kBias); }
  const float* energy_factors() const { return terms_of(kFactors); }

  // Stores plain sums, `pitch` floats apart.
  void multiply(int position, const float* input, std::span<const ptrdiff_t> pixel_offsets, float* sums,
                ptrdiff_t pitch) const;
  // Finishes the outputs of the first `count` windows along the top three rows of a patch.
  void convolve(const float* patch, int count, const compute::Epilogue& epilogue, const compute::Destination& to) const;

 private:
  struct Layout {
    Layout(Filter filter, const std::vector<ptrdiff_t>& run_offsets);
    Packing packing;
    std::vector<ptrdiff_t> slice_offsets;
  };
  // Arrays over the channels: where their sums start, and the factors of their energies.
  enum Terms { kZeros, kBias, kFloors, kEnergies, kFactors, kTermKinds };

  size_t terms_offset(Terms terms) const;
  const float* terms_of(Terms terms) const {
    return reinterpret_cast<const float*>(packed_->data() + terms_offset(terms));
  }
  std::shared_ptr<Buffer> pack(const ir::Op& op, int tile_size) const;
  void fill_terms(const ir::Op& op, int tile_size, const std::byte* weights, std::byte* packed) const;
  void run(const Layout& layout, size_t weights_offset, compute::Gemm gemm) const;

  int positions_;
  Layout tap_, window_;
  std::vector<ptrdiff_t> patch_offsets_;
  // The positions' weights, the plain ones, and the terms.
  std::shared_ptr<const Buffer> packed_;
};

}  // namespace fastlite::steps::gemm
