#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "compute/gemm/gemm.h"
#include "ir/executable.h"
#include "ir/op.h"
#include "steps/gemm/centered_filter.h"
#include "steps/gemm/packing.h"

namespace fastlite::steps::gemm {

// Where a product finds its runs in the input, in bytes from a pixel's origin.
struct InputRuns {
  std::vector<ptrdiff_t> offsets;
  ptrdiff_t group_stride = 0;
  int32_t zero_point = 0;  // of the DotBytes
  bool bfloat16 = false;
};

// Lines of pixels that are computed together.
struct Block {
  const std::byte* input = nullptr;
  std::span<const ptrdiff_t> pixel_offsets;  // within a line
  compute::Destination to;
  int lines = 1;
  ptrdiff_t input_line_bytes = 0;
  // In the destination's pixels.
  ptrdiff_t output_line_step = 0;
  ptrdiff_t output_pixel_step = 1;
  int chunk = 0;                 // pixels that meet every panel before the next ones do
  std::byte* scratch = nullptr;  // of Product::scratch_bytes, for each line
  const std::byte* stored_weights = nullptr;
  bool streams_weights = false;  // other layers' weights drive these from the caches
};

inline constexpr int kLargestChunk = 32 * compute::kTilePixelsMultiple;

// A filter and its bias, ready to multiply pixels. What is constant is packed once, and the rest at each run.
class Product {
 public:
  // The caller releases the constant weights, which other products may still need.
  // `pixels` is how many a line of a block has at most, and kLargestChunk limits how many are multiplied at once.
  Product(const ir::Op& op, Filter filter, InputRuns runs, const compute::Epilogue& epilogue, int64_t pixels);

  const Packing& packing() const { return packing_; }
  bool reads(size_t input) const { return input == 1 ? !packed_ : input != 2 || reads_bias_; }

  // For one line of a chunk of so many pixels.
  size_t scratch_bytes(int64_t pixels) const {
    return pixel_terms_bytes(pixels) + packed_input_bytes(pixels) + live_slices_bytes(pixels);
  }
  // 0 if all is constant. Otherwise `prepare` fills that much memory, which `run` then reads.
  size_t prepared_bytes() const { return prepared_bytes_; }
  void prepare(const ir::Arguments& arguments, std::byte* prepared) const;

  void run(const Block& block, Share share, const std::byte* prepared) const;

  // Whether its kernels need nothing made ready for them, so that `run_directly` will do.
  bool is_direct() const { return packed_ && prepared_bytes_ == 0 && scratch_bytes(1) == 0 && long_slices_.empty(); }
  // As `run` on one chunk of one line, at far less cost to a small product.
  void run_directly(const std::byte* input, std::span<const ptrdiff_t> pixel_offsets, const compute::Destination& to,
                    bool backward) const;

 private:
  // What the kernels read.
  struct Operands {
    const std::byte* weights = nullptr;
    const void* channel_terms = nullptr;
    compute::Epilogue epilogue;
  };

  bool needs_pixel_terms() const { return weight_zero_point_ != 0 && long_slices_.empty(); }
  void center(const Constant& weights);
  void use_centered_panel(size_t index, compute::Gemm& gemm) const;
  size_t terms_bytes() const;
  Operands bind(const std::byte* packed, const std::byte* bias, std::byte* terms) const;
  size_t pixel_terms_bytes(int64_t pixels) const;
  size_t packed_input_bytes(int64_t pixels) const;
  bool skips_zeros() const { return finite_weights_ && *finite_weights_; }
  compute::LiveSlices no_live_slices() const { return {packing_.kc(), static_cast<int>(runs_.offsets.size())}; }
  size_t live_slices_bytes(int64_t pixels) const;
  void describe(const Operands& operands, compute::Gemm& gemm) const;
  void prepare_chunk(const Block& block, Span pixels, int group) const;

  Packing packing_;
  InputRuns runs_;
  // Into the input, or into its packed copy if the kernel reads one.
  std::vector<ptrdiff_t> slice_offsets_, packed_pixel_offsets_;
  bool streams_weights_;
  int32_t weight_zero_point_ = 0;
  DType bias_type_ = DType::kFloat32;
  bool reads_bias_ = false;
  bool unpacked_ = false;  // the weights are read where they lie
  size_t prepared_bytes_ = 0;
  std::shared_ptr<const Buffer> packed_;
  std::shared_ptr<const bool> finite_weights_;  // null unless the kernel would skip zeros
  std::shared_ptr<const CenteredFilter> centered_;
  std::vector<std::vector<ptrdiff_t>> long_slices_;  // if it is in use: for each panel that repeats slices, all of them
  Buffer terms_;
  Operands operands_;
};

}  // namespace fastlite::steps::gemm
