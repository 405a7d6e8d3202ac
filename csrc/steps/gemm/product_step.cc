#include "steps/gemm/product_step.h"

#include <algorithm>
#include <optional>

#include "compute/simd/cpu.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {
namespace {

using Taps = std::vector<Axis::Tap>;

constexpr int64_t kMostRowsBoundByWeights = 4;

struct PhaseFilter {
  Filter filter;
  InputRuns runs;
};

// Joins each `count` consecutive runs into one, if they are adjacent both in the weights and in the input.
void join_runs(PhaseFilter& phase, size_t count, int element_size) {
  std::vector<int64_t>& weights = phase.filter.runs;
  std::vector<ptrdiff_t>& inputs = phase.runs.offsets;
  const int64_t length = phase.filter.run_length;
  if (count <= 1) return;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (i % count == 0) continue;
    if (weights[i] != weights[i - 1] + length || inputs[i] != inputs[i - 1] + length * element_size) return;
  }
  for (size_t i = 0; i * count < weights.size(); ++i) {
    weights[i] = weights[i * count];
    inputs[i] = inputs[i * count];
  }
  weights.resize(weights.size() / count);
  inputs.resize(weights.size());
  phase.filter.run_length *= static_cast<int>(count);
}

PhaseFilter phase_filter(const ir::Op& op, const Geometry& geometry, const Staging& staging, const Taps& rows,
                         const Taps& columns) {
  const int depth = geometry.input_channels / geometry.groups;
  PhaseFilter phase;
  Filter& filter = phase.filter;
  filter.type = weight_type(op.input(), op.input(1));
  filter.groups = geometry.groups;
  filter.channels = geometry.output_channels / geometry.groups;
  filter.channel_stride = int64_t{geometry.y.filter_size} * geometry.x.filter_size * depth;
  filter.group_stride = filter.channel_stride * filter.channels;
  filter.run_length = depth;
  if (geometry.depth_major_weights) {
    filter.channel_stride = 1;
    filter.depth_stride = filter.channels;
  }
  phase.runs.group_stride = depth * staging.element_size();
  phase.runs.zero_point = staging.zero_point();
  phase.runs.bfloat16 = staging.operands() == compute::Operands::kBFloat16;
  for (const Axis::Tap& y : rows) {
    for (const Axis::Tap& x : columns) {
      filter.runs.push_back((int64_t{y.index} * geometry.x.filter_size + x.index) * depth);
      phase.runs.offsets.push_back(y.offset * staging.row_bytes() + x.offset * staging.pixel_bytes());
    }
  }
  join_runs(phase, columns.size(), staging.element_size());
  join_runs(phase, filter.runs.size(), staging.element_size());
  return phase;
}

}  // namespace

ProductStep::ProductStep(const ir::Op& op, Geometry shape, const Setup& setup, const Fusion& fusion)
    : StagedStep(op, std::move(shape), setup, fusion) {
  add_products(op);
  Plan plan = plan_bands();
  plan_scratch(plan);
  adopt(plan);
  const Geometry& all = geometry();
  is_direct_ = threads() == 1 && !ir::is_hybrid(op) && all.y.period * all.x.period == 1 && products_[0].is_direct() &&
               all.batch * all.y.outputs * all.x.outputs == std::ssize(pixel_offsets_) &&
               std::ssize(pixel_offsets_) <= chunk_;
}

void ProductStep::run(const ir::Arguments& arguments) {
  if (!is_direct_) return StagedStep::run(arguments);
  const Interval rows = geometry().y.sources({0, geometry().y.outputs});
  const std::byte* first_row = staging().present(arguments.input<std::byte>(), rows, arguments.scratch, nullptr);
  products_[0].run_directly(first_row - rows.begin * staging().row_bytes(), pixel_offsets_, destination(arguments),
                            turn());
}

void ProductStep::add_products(const ir::Op& op) {
  const auto per_phase = [](const Axis& axis) { return divide_up<int64_t>(axis.outputs, axis.period); };
  const int64_t line_pixels = per_phase(geometry().x) * (rows_are_lines() ? 1 : per_phase(geometry().y));
  std::optional<size_t> tapless;
  for (const Taps& rows : geometry().y.phases) {
    for (const Taps& columns : geometry().x.phases) {
      const bool empty = rows.empty() || columns.empty();
      phase_products_.push_back(empty && tapless ? *tapless : products_.size());
      if (empty && tapless) continue;
      if (empty) tapless = products_.size();
      PhaseFilter phase = phase_filter(op, geometry(), staging(), rows, columns);
      products_.emplace_back(op, std::move(phase.filter), std::move(phase.runs), epilogue(), line_pixels);
    }
  }
  if (const auto& weights = op.input(1).constant) weights->release();
}

StagedStep::Plan ProductStep::plan_bands() {
  const compute::Cpu& cpu = compute::cpu();
  const Axis& y = geometry().y;
  const Axis& x = geometry().x;
  int64_t weight_bytes = 0;
  for (const Product& product : products_) weight_bytes += static_cast<int64_t>(product.packing().bytes());
  const int64_t turns = divide_up<int64_t>(y.outputs, y.period);
  const int64_t line = divide_up<int64_t>(x.outputs, x.period);

  // Weights that stay in L2 are cheap to read again, so the inputs are kept in L1. Others are read as seldom as can be.
  const bool light = weight_bytes <= static_cast<int64_t>(cpu.l2_bytes / 3);
  const auto budget = static_cast<int64_t>(light ? cpu.l1_bytes / 2 : cpu.l2_bytes / 3);
  const int64_t pixel_bytes = std::max<int64_t>(geometry().input_channels * staging().element_size(), 1);
  constexpr int64_t kMultiple = compute::kTilePixelsMultiple;
  const auto packed_bytes = static_cast<int64_t>(products_.front().scratch_bytes(kMultiple));
  const int64_t tile_bytes = std::max(pixel_bytes * kMultiple, packed_bytes);
  chunk_ = static_cast<int>(std::clamp<int64_t>(budget / tile_bytes, 3, 16) * kMultiple);
  // A band is high enough that few of its rows are staged twice.
  const int64_t overlap = staging().copies() ? y.reach.size() - y.stride : 0;
  int64_t bands = divide_up(turns, std::max<int64_t>({chunk_ / line, 3 * overlap / y.stride, 1}));

  // A band that starts within a period reads one turn more. A recurrent layer's product is bound by reading its
  // weights, so each run starts on those still in the cache.
  Plan plan{.spare_rows = y.period - 1, .alternates = y.outputs * x.outputs <= kMostRowsBoundByWeights};
  const int64_t pixels = geometry().batch * turns * line;
  const auto panels = static_cast<int64_t>(products_.front().packing().panels().size());
  const bool weights_outweigh_inputs = weight_bytes > pixels * pixel_bytes || geometry().batch * turns < threads();
  if (weights_outweigh_inputs && (panels % threads() == 0 || panels >= 4 * threads() || pixels < kMultiple)) {
    plan.shares = static_cast<int>(std::min<int64_t>(threads(), panels));
  } else if (geometry().batch % threads() != 0) {
    bands = std::min(round_up<int64_t>(bands, threads()), turns);
  }

  int64_t band_turns = divide_up(turns, bands);
  if (line == 1 && band_turns > 2 * kMultiple) band_turns = std::min(round_up(band_turns, kMultiple), turns);
  plan.band_rows = band_turns * y.period;
  // A short last chunk would waste tiles.
  const int64_t band_pixels = (rows_are_lines() ? 1 : band_turns) * line;
  chunk_ = static_cast<int>(round_up(divide_up(band_pixels, std::max<int64_t>(band_pixels / chunk_, 1)), kMultiple));
  chunk_ = std::min(chunk_, kLargestChunk);

  pixel_offsets_.reserve(band_pixels);
  for (int64_t row = 0; row * line < band_pixels; ++row) {
    for (int64_t column = 0; column < line; ++column) {
      pixel_offsets_.push_back(row * y.stride * staging().row_bytes() + column * x.stride * staging().pixel_bytes());
    }
  }
  return plan;
}

void ProductStep::plan_scratch(Plan& plan) {
  const int64_t lines = rows_are_lines() ? divide_up<int64_t>(plan.band_rows, geometry().y.period) : 1;
  const int64_t pixels = std::min<int64_t>(chunk_, std::ssize(pixel_offsets_));
  for (const Product& product : products_) {
    prepared_offsets_.push_back(plan.prepared_bytes);
    plan.prepared_bytes += product.prepared_bytes();
    plan.work_bytes = std::max<size_t>(plan.work_bytes, lines * product.scratch_bytes(pixels));
  }
}

void ProductStep::prepare(const ir::Arguments& arguments, std::byte* prepared) const {
  for (size_t i = 0; i < products_.size(); ++i) {
    if (products_[i].prepared_bytes() > 0) products_[i].prepare(arguments, prepared + prepared_offsets_[i]);
  }
}

void ProductStep::multiply(const ir::Arguments& arguments, const Band& band) const {
  const Axis& y = geometry().y;
  const Axis& x = geometry().x;
  const ptrdiff_t row_bytes = staging().row_bytes();
  const int64_t first_source = y.sources(band.rows).begin;
  const size_t* index = phase_products_.data();
  for (int row_phase = 0; row_phase < static_cast<int>(y.phases.size()); ++row_phase) {
    const Interval turns = y.turns(band.rows, row_phase);
    const int64_t first_pixel = (turns.begin * y.period + row_phase) * x.outputs;
    for (int column_phase = 0; column_phase < static_cast<int>(x.phases.size()); ++column_phase, ++index) {
      const int64_t pixels = (rows_are_lines() ? 1 : turns.size()) * x.turns({0, x.outputs}, column_phase).end;
      Block block{.input = band.input + (turns.begin * y.stride - first_source) * row_bytes,
                  .pixel_offsets = std::span(pixel_offsets_).first(pixels),
                  .to = band.to.from_pixel(first_pixel + column_phase),
                  .lines = rows_are_lines() ? static_cast<int>(turns.size()) : 1,
                  .input_line_bytes = y.stride * row_bytes,
                  .output_line_step = static_cast<ptrdiff_t>(y.period * x.outputs),
                  .output_pixel_step = x.outputs > 1 ? x.period : y.period,
                  .chunk = chunk_,
                  .scratch = band.work,
                  .stored_weights = arguments.input<std::byte>(1)};
      block.to.inputs_step = quantizes_each_row() ? 1 : 0;
      products_[*index].run(block, band.share, band.prepared + prepared_offsets_[*index]);
    }
  }
}

}  // namespace fastlite::steps::gemm
