#include "steps/gemm/packing.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <numeric>

#include "base/buffer.h"
#include "base/error.h"
#include "base/shape.h"
#include "compute/gemm/gemm_operands.h"
#include "compute/simd/cpu.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {
namespace {

using compute::Operands;

constexpr int kMostLanes = 16;

int widest_panel(Operands operands, int split) {
  int vectors = compute::kMaxPanelVectors;
  while (vectors > 0 && compute::gemm_kernel(operands, split, vectors) == nullptr) --vectors;
  return vectors;
}

// For one pixel, in the time of one multiplication of vectors.
double estimate_cost(int vectors, int panels, int split, int64_t steps) {
  // A lone vector waits for its loads. Splits pay for summing lanes, and deep ones for finishing from memory.
  const double multiplying = static_cast<double>(steps) * (vectors == 1 ? 1.15 : vectors);
  return multiplying + (split > 1 ? 2 * vectors : 0) + panels * (split > 2 ? 14 : 2);
}

}  // namespace

Packing::Packing(Filter filter, Operands operands)
    : filter_(std::move(filter)),
      operands_(operands),
      element_size_(compute::operand_size(operands)),
      lanes_(compute::cpu().vector_bytes / 4) {
  FL_CHECK(filter_.depth() <= std::numeric_limits<int32_t>::max() / 64, "a product cannot sum ", filter_.depth(),
           " terms");
  choose_split();
  steps_per_run_ = divide_up(filter_.run_length, step_length());
  // What follows the last byte of a run meets a zero weight, so only whole steps can be taken as they are.
  contiguous_ = is_native_type() && filter_.depth_stride == 1 && filter_.run_length % step_length() == 0;
  for (size_t run = 0; run < filter_.runs.size(); ++run) {
    contiguous_ = contiguous_ && filter_.runs[run] == static_cast<int64_t>(run) * filter_.run_length;
  }
  lay_out_panels();
}

void Packing::choose_split() {
  if (runs_along_channels()) return;
  for (const int split : {1, 2, 4, lanes_}) {
    const int widest = widest_panel(operands_, split);
    const int length = split * 4 / element_size_;
    // Floats may not be read past their run: zero times infinity is not zero.
    if (widest == 0 || (split > 1 && operands_ != Operands::kBytes && filter_.run_length < length)) continue;
    const int vectors = divide_up(filter_.channels, lanes_ / split);
    const auto steps = static_cast<int64_t>(filter_.runs.size()) * divide_up(filter_.run_length, length);
    const double cost = estimate_cost(vectors, divide_up(vectors, widest), split, steps);
    if (split == 1 || cost < 0.95 * cost_) {
      cost_ = cost;
      split_ = split;
    }
  }
}

void Packing::lay_out_panels() {
  const int per_vector = lanes_ / split_;
  const int vectors = divide_up(filter_.channels, per_vector);
  const int count = divide_up(vectors, widest_panel(operands_, split_));
  panels_.reserve(static_cast<size_t>(filter_.groups) * count);
  for (int group = 0; group < filter_.groups; ++group) {
    for (int index = 0, first = 0; index < count; ++index) {
      const int width = vectors / count + (index < vectors % count ? 1 : 0);
      const int channels = std::min(width * per_vector, filter_.channels - first);
      panels_.push_back({group * filter_.channels + first, channels, group, width, bytes_,
                         compute::gemm_kernel(operands_, split_, width)});
      first += channels;
      bytes_ += size_t{4} * lanes_ * width * steps();
    }
  }
  sums_offset_ = bytes_;
  if (operands_ == Operands::kBytes) bytes_ += sizeof(int32_t) * (channels() + compute::kEpilogueSlack);
  bytes_ = round_up(bytes_, kAlignment);
}

std::string Packing::key() const {
  const Filter& f = filter_;
  std::string key = text("panels ", static_cast<int>(operands_), f.type, f.groups, " ", f.channels, " ",
                         f.channel_stride, " ", f.group_stride, " ", f.depth_stride, " ", f.run_length, " ");
  return key.append(reinterpret_cast<const char*>(f.runs.data()), f.runs.size() * sizeof(int64_t));
}

// A run of floats ends with a step that overlaps the one before, and a run of bytes with one that reads past it.
int Packing::step_start(int step) const {
  const int start = step * step_length();
  return operands_ == Operands::kBytes ? start : std::min(start, filter_.run_length - step_length());
}

std::vector<ptrdiff_t> Packing::step_offsets(const std::vector<ptrdiff_t>& run_offsets) const {
  std::vector<ptrdiff_t> offsets;
  offsets.reserve(steps());
  for (const ptrdiff_t run : run_offsets) {
    for (int step = 0; step < steps_per_run_; ++step) offsets.push_back(run + step_start(step) * element_size_);
  }
  return offsets;
}

bool Packing::is_native_type() const {
  return (operands_ == Operands::kBytes && filter_.type == DType::kInt8) ||
         (operands_ == Operands::kFloat && filter_.type == DType::kFloat32);
}

bool Packing::runs_along_channels() const {
  return filter_.channel_stride == 1 && filter_.depth_stride > 1 && filter_.runs.size() == 1 && is_native_type();
}

size_t Packing::scratch_bytes() const {
  if (contiguous_ || runs_along_channels()) return 0;
  // A run is twice as long before it is rounded to bfloat16.
  return round_up(row_bytes() * (lanes_ / split_ + 1) + kReadSlack, kAlignment);
}

// One channel's steps, one after the other.
const std::byte* Packing::channel_row(const std::byte* weights, int64_t first, std::byte* scratch) const {
  if (contiguous_) return weights + first * element_size_;
  const int padded_length = steps_per_run_ * step_length();
  const int padding = padded_length - filter_.run_length;
  std::byte* row = scratch;
  for (const int64_t start : filter_.runs) {
    const WeightRun run{first + start, filter_.run_length, filter_.depth_stride};
    if (start == Filter::kZeros) {
      std::fill_n(row, padded_length * element_size_, std::byte{0});
    } else if (operands_ == Operands::kBytes) {
      read_weights(filter_.type, weights, run, reinterpret_cast<int8_t*>(row));
      std::fill_n(row + filter_.run_length, padding, std::byte{0});
    } else {
      auto* values = reinterpret_cast<float*>(row);
      read_weights(filter_.type, weights, run, values);
      if (padding > 0) {
        float* last_step = values + padded_length - step_length();
        std::copy_backward(last_step, values + filter_.run_length, values + padded_length);
        std::fill_n(last_step, padding, 0.0F);
      }
      if (operands_ == Operands::kBFloat16) compute::round_to_bfloat16(values, padded_length, row);
    }
    row += padded_length * element_size_;
  }
  return scratch;
}

void Packing::pack(const std::byte* weights, std::byte* packed, std::byte* scratch) const {
  const int per_vector = lanes_ / split_;
  const ptrdiff_t vector_bytes = 4 * lanes_;
  std::array<const std::byte*, kMostLanes> rows;
  for (const Panel& panel : panels_) {
    for (int vector = 0; vector < panel.vectors; ++vector) {
      const compute::PanelColumn column{packed + panel.offset + vector * vector_bytes, panel.vectors * vector_bytes,
                                        steps()};
      const int channel = panel.channel + vector * per_vector;
      const int count = std::min(per_vector, panel.channel + panel.channels - channel);
      const int64_t first =
          panel.group * filter_.group_stride + (channel - panel.group * filter_.channels) * filter_.channel_stride;
      if (runs_along_channels()) {
        compute::pack_columns(weights + (first + filter_.runs[0]) * element_size_, filter_.depth_stride * element_size_,
                              filter_.run_length, element_size_, column);
      } else {
        // Lanes without a channel repeat the last one, and are never stored.
        for (int i = 0; i < per_vector; ++i) {
          rows[i] = i < count ? channel_row(weights, first + i * filter_.channel_stride, scratch + i * row_bytes())
                              : rows[count - 1];
        }
        compute::pack_rows(rows.data(), split_, column);
      }
      if (operands_ != Operands::kBytes) continue;
      std::array<uint32_t, kMostLanes> lanes{};
      compute::sum_lanes(column, reinterpret_cast<int32_t*>(lanes.data()));
      auto* sums = reinterpret_cast<uint32_t*>(packed + sums_offset_) + channel;
      for (int i = 0; i < count; ++i) sums[i] = std::accumulate(&lanes[i * split_], &lanes[i * split_] + split_, 0U);
    }
  }
}

}  // namespace fastlite::steps::gemm
