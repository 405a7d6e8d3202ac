#pragma once

#include <vector>

#include "steps/gemm/product.h"
#include "steps/gemm/staged_step.h"

namespace fastlite::steps::gemm {

// Runs any geometry on floats or bytes: each band is multiplied by each phase's filter.
class ProductStep final : public StagedStep {
 public:
  ProductStep(const ir::Op& op, Geometry shape, const Setup& setup, const Fusion& fusion);

  bool reads(size_t input) const override { return products_.front().reads(input); }
  int row_multiple() const override { return geometry().y.period; }
  void run(const ir::Arguments& arguments) override;

 private:
  void add_products(const ir::Op& op);
  Plan plan_bands();
  void plan_scratch(Plan& plan);
  // Whether each row is a line of its own, since a phase's outputs in different rows are not evenly spaced.
  bool rows_are_lines() const {
    return geometry().x.outputs > 1 && (geometry().y.period > 1 || geometry().x.period > 1);
  }
  void prepare(const ir::Arguments& arguments, std::byte* prepared) const override;
  void multiply(const ir::Arguments& arguments, const Band& band) const override;

  std::vector<Product> products_;
  std::vector<size_t> phase_products_;  // for each pair of phases; those without taps share one
  std::vector<size_t> prepared_offsets_;
  std::vector<ptrdiff_t> pixel_offsets_;
  int chunk_ = 0;
  bool is_direct_ = false;  // it is one chunk of pixels
};

}  // namespace fastlite::steps::gemm
