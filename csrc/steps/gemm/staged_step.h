#pragma once

#include "steps/epilogue.h"
#include "steps/gemm/geometry.h"
#include "steps/gemm/packing.h"
#include "steps/gemm/staging.h"
#include "steps/step.h"

namespace fastlite::steps::gemm {

// Works through a geometry by bands of output rows: it stages each band's inputs, and has the subclass multiply them.
class StagedStep : public Step {
 public:
  size_t scratch_bytes() const final { return shared_bytes_ + band_bytes_ * threads_; }
  void run(const ir::Arguments& arguments) override;

  bool splits_by_rows() const final { return geometry_.rows_per_tensor_row > 0 && shared_bytes_ == 0; }
  Span input_rows(size_t input, Span output) const final;
  void run_rows(const ir::Arguments& arguments, Span rows) const final;
  size_t row_scratch_bytes(int /*rows*/) const final { return band_bytes_; }

 protected:
  struct Plan {
    int64_t band_rows = 0;
    int64_t spare_rows = 0;   // more output rows, whose inputs `multiply` may read though they are not staged
    int shares = 1;           // of the weights, each for a task of its own
    bool alternates = false;  // every other run takes the weights backward
    size_t prepared_bytes = 0;
    size_t work_bytes = 0;
  };

  struct Band {
    Interval rows;
    const std::byte* input;   // column 0 of the first row that they read, padding included
    compute::Destination to;  // for the image's first pixel, with the quantization of the band's
    Share share;
    const std::byte* prepared;
    std::byte* work;
  };

  StagedStep(const ir::Op& op, Geometry geometry, const Setup& setup, const Fusion& fusion, bool always_copies = false);
  // The subclass's constructor calls this last.
  void adopt(const Plan& plan);

  const Geometry& geometry() const { return geometry_; }
  const compute::Epilogue& epilogue() const { return epilogue_.get(); }
  const Staging& staging() const { return staging_; }
  int threads() const { return threads_; }
  compute::Destination destination(const ir::Arguments& arguments) const { return epilogue_.destination(arguments); }
  // Whether the run that starts now takes the weights backward.
  bool turn() { return backward_ = plan_.alternates && !backward_; }
  bool quantizes_each_row() const { return hybrid_ && geometry_.quantizes_each_row; }

 private:
  // Called before the bands of each run, if the plan has prepared bytes.
  virtual void prepare(const ir::Arguments& /*arguments*/, std::byte* /*prepared*/) const {}
  virtual void multiply(const ir::Arguments& arguments, const Band& band) const = 0;

  void run_band(const ir::Arguments& arguments, int64_t image, Interval rows, Share share, std::byte* scratch) const;

  Geometry geometry_;
  Epilogue epilogue_;
  Staging staging_;
  bool hybrid_;
  int threads_;
  Plan plan_;
  int64_t bands_ = 0;  // in each image
  bool backward_ = false;

  // The scratch holds the images' quantizations and what is prepared, then a band's for each thread: its staged rows, a
  // quantization for each of them, and its work.
  size_t prepared_offset_ = 0;
  size_t shared_bytes_ = 0;
  size_t staged_bytes_ = 0;
  size_t work_offset_ = 0;
  size_t band_bytes_ = 0;
};

}  // namespace fastlite::steps::gemm
