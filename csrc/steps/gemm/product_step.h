#pragma once

#include <memory>
#include <vector>

#include "steps/epilogue.h"
#include "steps/gemm/geometry.h"
#include "steps/gemm/product.h"
#include "steps/gemm/staging.h"
#include "steps/step.h"

namespace fastlite::steps::gemm {

// Runs any geometry on floats or bytes: a band of rows at a time is staged, and multiplied by each phase's filter.
class ProductStep final : public Step {
 public:
  ProductStep(const ir::Op& op, Geometry geometry, FloatRange clamp, const Setup& setup, const Fusion& fusion);

  size_t scratch_bytes() const override { return shared_bytes_ + band_bytes_ * threads_; }
  bool reads(size_t input) const override { return products_.front().reads(input); }
  void run(const ir::Arguments& arguments) override;

  bool splits_by_rows() const override { return geometry_.rows_per_tensor_row > 0 && shared_bytes_ == 0; }
  Span input_rows(size_t input, Span output) const override;
  int row_multiple() const override { return geometry_.y.period; }
  void run_rows(const ir::Arguments& arguments, Span rows) const override;
  size_t row_scratch_bytes(int /*rows*/) const override { return band_bytes_; }

 private:
  void add_products(const ir::Op& op);
  void plan_bands();
  void plan_scratch();
  // Whether each row is a line of its own, since a phase's outputs in different rows are not evenly spaced.
  bool rows_are_lines() const { return geometry_.x.outputs > 1 && (geometry_.y.period > 1 || geometry_.x.period > 1); }
  void run_band(const ir::Arguments& arguments, int64_t image, Interval rows, Share share, std::byte* scratch) const;

  Geometry geometry_;
  Epilogue epilogue_;
  Staging staging_;
  bool hybrid_;
  int threads_;
  std::vector<Product> products_;
  std::vector<size_t> phase_products_;  // for each pair of phases; those without taps share one
  std::vector<ptrdiff_t> pixel_offsets_;

  int64_t band_rows_ = 0;
  int64_t bands_ = 0;  // in each image
  int chunk_ = 0;
  int shares_ = 1;
  bool backward_ = false;  // the panels' order in the last run

  // The scratch holds the images' quantizations and what the products prepare, then a band's for each thread: its
  // staged rows, a quantization for each of them, and what its product needs.
  std::vector<size_t> prepared_offsets_;
  size_t shared_bytes_ = 0;
  size_t staged_bytes_ = 0;
  size_t products_offset_ = 0;
  size_t band_bytes_ = 0;
};

}  // namespace fastlite::steps::gemm
