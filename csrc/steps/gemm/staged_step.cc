#include "steps/gemm/staged_step.h"

#include <algorithm>
#include <utility>

#include "base/buffer.h"
#include "steps/cost.h"

namespace fastlite::steps::gemm {

using compute::DynamicQuantization;

StagedStep::StagedStep(const ir::Op& op, Geometry geometry, const Setup& setup, const Fusion& fusion,
                       bool always_copies)
    : geometry_(std::move(geometry)),
      epilogue_(op, setup, fusion),
      staging_(op, geometry_, setup, always_copies),
      hybrid_(is_hybrid(op)),
      threads_(threads_for(product_time(op), setup)) {}

void StagedStep::adopt(const Plan& plan) {
  const auto quantizations = [](int64_t count) {
    return round_up<size_t>(count * sizeof(DynamicQuantization), kAlignment);
  };
  plan_ = plan;
  bands_ = divide_up(geometry_.y.outputs, plan.band_rows);
  if (hybrid_ && !quantizes_each_row()) prepared_offset_ = quantizations(geometry_.batch);
  shared_bytes_ = prepared_offset_ + plan.prepared_bytes;
  staged_bytes_ = staging_.scratch_bytes(geometry_.y.sources({0, plan.band_rows + plan.spare_rows}).size());
  work_offset_ = staged_bytes_ + (quantizes_each_row() ? quantizations(plan.band_rows) : 0);
  band_bytes_ = work_offset_ + plan.work_bytes;
}

void StagedStep::run(const ir::Arguments& arguments) {
  if (prepared_offset_ > 0) {
    auto* quantizations = reinterpret_cast<DynamicQuantization*>(arguments.scratch);
    for (int64_t image = 0; image < geometry_.batch; ++image) {
      quantizations[image] = staging_.measure(staging_.image(arguments.input<std::byte>(), image), arguments.pool);
    }
  }
  if (plan_.prepared_bytes > 0) prepare(arguments, arguments.scratch + prepared_offset_);
  const auto band_rows = [&](int64_t band) -> Interval {
    return {band * plan_.band_rows, std::min((band + 1) * plan_.band_rows, geometry_.y.outputs)};
  };
  std::byte* scratch = arguments.scratch + shared_bytes_;
  turn();
  if (threads_ == 1) {
    for (int64_t image = 0; image < geometry_.batch; ++image) {
      for (int64_t band = 0; band < bands_; ++band) {
        run_band(arguments, image, band_rows(band), {.backward = backward_}, scratch);
      }
    }
    return;
  }
  // Each thread starts on consecutive tasks, and so on one share of the weights.
  const int64_t bands = geometry_.batch * bands_;
  arguments.pool.run(plan_.shares * bands, [&](int64_t task, int thread) {
    run_band(arguments, task % bands / bands_, band_rows(task % bands_),
             {static_cast<int>(task / bands), plan_.shares, backward_}, scratch + thread * band_bytes_);
  });
}

Span StagedStep::input_rows(size_t input, Span output) const { return geometry_.input_rows(input, output); }

void StagedStep::run_rows(const ir::Arguments& arguments, Span rows) const {
  const int64_t end = rows.end * geometry_.rows_per_tensor_row;
  for (int64_t row = rows.begin * geometry_.rows_per_tensor_row; row < end; row += plan_.band_rows) {
    run_band(arguments, 0, {row, std::min(row + plan_.band_rows, end)}, {}, arguments.scratch);
  }
}

void StagedStep::run_band(const ir::Arguments& arguments, int64_t image, Interval rows, Share share,
                          std::byte* scratch) const {
  DynamicQuantization* quantization = nullptr;
  if (hybrid_) {
    quantization = quantizes_each_row() ? reinterpret_cast<DynamicQuantization*>(scratch + staged_bytes_)
                                        : reinterpret_cast<DynamicQuantization*>(arguments.scratch) + image;
  }
  const std::byte* input = staging_.present(staging_.image(arguments.input<std::byte>(), image),
                                            geometry_.y.sources(rows), scratch, quantization);
  compute::Destination to =
      epilogue_.destination(arguments).from_pixel(image * geometry_.y.outputs * geometry_.x.outputs);
  to.inputs = quantization;
  multiply(arguments, {rows, input, to, share, arguments.scratch + prepared_offset_, scratch + work_offset_});
}

}  // namespace fastlite::steps::gemm
