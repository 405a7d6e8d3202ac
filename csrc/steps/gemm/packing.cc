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
#include "steps/gemm/constant_window.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {
namespace {

using compute::Operands;

constexpr int kMostLanes = 16;

}  // namespace

Packing::Packing(Filter filter, Operands operands, bool one_pixel, bool may_skip_zeros)
    : filter_(std::move(filter)),
      operands_(operands),
      element_size_(compute::operand_size(operands)),
      lanes_(compute::cpu().vector_bytes / 4),
      kernel_(&compute::select_gemm({operands, filter_.channels, std::ssize(filter_.runs), filter_.run_length,
                                     runs_along_channels(), one_pixel, may_skip_zeros})) {
  FL_CHECK(filter_.depth() <= std::numeric_limits<int32_t>::max() / 64, "a product cannot sum ", filter_.depth(),
           " terms");
  run_slices_ = divide_up(filter_.run_length, slice_length());
  // What follows the last byte of a run meets a zero weight, so only whole slices can be taken as they are.
  contiguous_ = is_native_type() && filter_.depth_stride == 1 && filter_.run_length % slice_length() == 0;
  for (size_t run = 0; run < filter_.runs.size(); ++run) {
    contiguous_ = contiguous_ && filter_.runs[run] == static_cast<int64_t>(run) * filter_.run_length;
  }
  lay_out_panels();
}

void Packing::lay_out_panels() {
  const int step = kernel_->channel_step;
  const int widths = divide_up(filter_.channels, step);
  const int count = divide_up(filter_.channels, kernel_->nr);
  panels_.reserve(static_cast<size_t>(filter_.groups) * count);
  for (int group = 0; group < filter_.groups; ++group) {
    for (int index = 0, first = 0; index < count; ++index) {
      const int width = widths / count + (index < widths % count ? 1 : 0);
      const int channels = std::min(width * step, filter_.channels - first);
      const int vectors = width * step * kernel_->kr / lanes_;
      panels_.push_back(
          {group * filter_.channels + first, channels, group, vectors, bytes_, kernel_->multiply[width - 1]});
      first += channels;
      bytes_ += size_t{4} * lanes_ * vectors * kc();
    }
  }
  sums_offset_ = bytes_;
  if (operands_ == Operands::kBytes) bytes_ += sizeof(int32_t) * (channels() + compute::kEpilogueSlack);
  bytes_ = round_up(bytes_, kAlignment);
}

std::string Packing::key() const {
  const Filter& f = filter_;
  std::string key =
      text("panels ", static_cast<int>(operands_), " ", kernel_->kr, " ", kernel_->nr, " ", kernel_->channel_step,
           kernel_->adds_pairs, kernel_->reorder_weights != nullptr, f.type, f.groups, " ", f.channels, " ",
           f.channel_stride, " ", f.group_stride, " ", f.depth_stride, " ", f.run_length, " ");
  return key.append(reinterpret_cast<const char*>(f.runs.data()), f.runs.size() * sizeof(int64_t));
}

// A run of floats ends with a slice that overlaps the one before, and a run of bytes with one that reads past it.
int Packing::slice_start(int slice) const {
  const int start = slice * slice_length();
  return operands_ == Operands::kBytes ? start : std::min(start, filter_.run_length - slice_length());
}

std::vector<ptrdiff_t> Packing::slice_offsets(const std::vector<ptrdiff_t>& run_offsets) const {
  std::vector<ptrdiff_t> offsets;
  offsets.reserve(kc());
  for (const ptrdiff_t run : run_offsets) {
    for (int slice = 0; slice < run_slices_; ++slice) offsets.push_back(run + slice_start(slice) * element_size_);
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
  return round_up(row_bytes() * (lanes_ / kernel_->kr + 1) + kReadSlack, kAlignment);
}

// One channel's slices, one after the other.
const std::byte* Packing::channel_row(const std::byte* weights, int64_t first, std::byte* scratch) const {
  if (contiguous_) return weights + first * element_size_;
  const int padded_length = run_slices_ * slice_length();
  const int padding = padded_length - filter_.run_length;
  std::byte* row = scratch;
  for (const int64_t start : filter_.runs) {
    const WeightRun run{first + start, filter_.run_length, filter_.depth_stride};
    if (operands_ == Operands::kBytes) {
      read_weights(filter_.type, weights, run, reinterpret_cast<int8_t*>(row));
      std::fill_n(row + filter_.run_length, padding, std::byte{0});
    } else {
      auto* values = reinterpret_cast<float*>(row);
      read_weights(filter_.type, weights, run, values);
      if (padding > 0) {
        float* last_slice = values + padded_length - slice_length();
        std::copy_backward(last_slice, values + filter_.run_length, values + padded_length);
        std::fill_n(last_slice, padding, 0.0F);
      }
      if (operands_ == Operands::kBFloat16) compute::round_to_bfloat16(values, padded_length, row);
    }
    row += padded_length * element_size_;
  }
  return scratch;
}

int64_t Packing::first_weight(const Panel& panel, int channel) const {
  return panel.group * filter_.group_stride + (channel - panel.group * filter_.channels) * filter_.channel_stride;
}

void Packing::pack(const std::byte* weights, std::byte* packed, std::byte* scratch) const {
  pack_panels([weights](const Panel& /*panel*/) { return weights; }, packed, scratch);
}

void Packing::pack(const Constant& weights, std::byte* packed) const {
  const Buffer scratch(scratch_bytes());
  if (!contiguous_ || !weights.is_read_in_parts()) return pack(weights.bytes().get(), packed, scratch.data());
  ConstantWindow window(weights);
  const auto weights_of = [&](const Panel& panel) {
    const int64_t first = first_weight(panel, panel.channel);
    const int64_t end = first_weight(panel, panel.channel + panel.channels - 1) + filter_.depth();
    return window.show(first * element_size_, (end - first) * element_size_) - first * element_size_;
  };
  pack_panels(weights_of, packed, scratch.data());
}

void Packing::pack_panels(FunctionRef<const std::byte*(const Panel&)> weights_of, std::byte* packed,
                          std::byte* scratch) const {
  const int per_vector = lanes_ / kernel_->kr;
  const ptrdiff_t vector_bytes = 4 * lanes_;
  std::array<const std::byte*, kMostLanes> rows;
  const std::byte* last_row = nullptr;
  for (const Panel& panel : panels_) {
    const std::byte* weights = weights_of(panel);
    for (int vector = 0; vector < panel.vectors; ++vector) {
      const compute::PanelColumn column{packed + panel.offset + vector * vector_bytes, panel.vectors * vector_bytes,
                                        kc()};
      const int channel = panel.channel + vector * per_vector;
      const int count = std::min(per_vector, panel.channel + panel.channels - channel);
      const int64_t first = first_weight(panel, channel);
      if (runs_along_channels()) {
        compute::pack_columns(weights + (first + filter_.runs[0]) * element_size_, filter_.depth_stride * element_size_,
                              filter_.run_length, element_size_, column);
      } else {
        // Lanes without a channel repeat the last one, and are never stored.
        for (int i = 0; i < per_vector; ++i) {
          if (i < count) last_row = channel_row(weights, first + i * filter_.channel_stride, scratch + i * row_bytes());
          rows[i] = last_row;
        }
        compute::pack_rows(rows.data(), kernel_->kr, column);
      }
      if (operands_ != Operands::kBytes) continue;
      std::array<uint32_t, kMostLanes> lanes{};
      compute::sum_lanes(column, reinterpret_cast<int32_t*>(lanes.data()));
      auto* sums = reinterpret_cast<uint32_t*>(packed + sums_offset_) + channel;
      for (int i = 0; i < count; ++i)
        sums[i] = std::accumulate(&lanes[i * kernel_->kr], &lanes[i * kernel_->kr] + kernel_->kr, 0U);
    }
  }
  if (kernel_->reorder_weights != nullptr) kernel_->reorder_weights(packed, sums_offset_);
  if (kernel_->adds_pairs) {
    reinterpret_cast<int32_t*>(packed + sums_offset_)[channels()] =
        compute::has_lowest_pair(reinterpret_cast<const int8_t*>(packed), sums_offset_) ? 1 : 0;
  }
}

}  // namespace fastlite::steps::gemm
