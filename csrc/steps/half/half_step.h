#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "compute/elementwise/map.h"
#include "compute/half/kernels.h"
#include "compute/simd/kernel_table.h"
#include "steps/fusion.h"
#include "steps/gemm/geometry.h"

namespace fastlite::steps::half {

using compute::Half;

// With room to load a vector at any of them.
std::vector<Half> to_halves(std::span<const float> values);
std::vector<float> read_constant(const ir::Tensor& tensor);

// What a step is made from.
struct Layer {
  const compute::KernelId& id;
  const ir::Op& op;
  gemm::Geometry geometry;
  const Setup& setup;
  const Fusion& fusion;
};

// Divides the output into bands of rows, and presents each band's input as float16.
class HalfStep : public Step {
 public:
  size_t scratch_bytes() const final { return threads_ * row_scratch_bytes(0); }
  bool reads(size_t input) const final { return input != 1 && input != 2; }
  void run(const ir::Arguments& arguments) final;

  bool splits_by_rows() const final { return geometry_.rows_per_tensor_row > 0; }
  Span input_rows(size_t input, Span output) const final;
  int row_multiple() const final { return tile_ * geometry_.y.period; }
  void run_rows(const ir::Arguments& arguments, Span rows) const final;
  size_t row_scratch_bytes(int /*rows*/) const final { return staged_bytes_ + work_bytes_; }

 protected:
  struct Band {
    const Half* input;  // where row 0 and column 0 would be
    Interval rows;
    ptrdiff_t first_pixel;  // of the output's image
    const compute::HalfEpilogue& epilogue;
    Half* work;
  };

  // The input is padded for whole tiles of `tile` by `tile` outputs, or not at all if that is 0.
  HalfStep(const Layer& layer, int tile);

  gemm::Geometry geometry_;
  ptrdiff_t row_pitch_;  // of the input as presented
  int64_t band_rows_;
  size_t work_bytes_ = 0;

 private:
  virtual void compute_band(const Band& band) const = 0;

  void set_epilogue(const ir::Op& op, const Fusion& fusion);
  Interval whole_tiles(Interval outputs) const { return {outputs.begin / tile_ * tile_, round_up(outputs.end, tile_)}; }
  const Half* stage(const std::byte* image, Interval rows, Half* staged) const;
  void run_band(const ir::Arguments& arguments, int64_t image, Interval rows, std::byte* scratch) const;

  const compute::KernelId& id_;
  int tile_;
  bool pads_ = false;
  int threads_;
  size_t input_size_;
  compute::Map narrow_;  // none for a float16 input
  ptrdiff_t left_ = 0;
  size_t staged_bytes_ = 0;
  std::vector<Half> bias_, slopes_;
  compute::HalfEpilogue epilogue_;
};

std::unique_ptr<Step> make_product(const Layer& layer);
// For a 3x3 convolution without stride or dilation.
std::unique_ptr<Step> make_winograd(const Layer& layer);

}  // namespace fastlite::steps::half
