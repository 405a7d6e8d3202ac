#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/constant.h"
#include "base/dtype.h"
#include "base/function_ref.h"
#include "compute/gemm/gemm.h"

namespace fastlite::steps::gemm {

// Which stored weights a product uses. Each channel has the same runs, and a run meets consecutive inputs.
struct Filter {
  DType type = DType::kFloat32;
  int groups = 1;
  int channels = 0;  // in each group
  int64_t channel_stride = 0;
  int64_t group_stride = 0;
  int64_t depth_stride = 1;
  std::vector<int64_t> runs;  // where each starts, from the channel's first weight
  int run_length = 0;

  int64_t depth() const { return static_cast<int64_t>(runs.size()) * run_length; }
};

// Channels that one kernel computes together.
struct Panel {
  int channel = 0;  // counted over all groups
  int channels = 0;
  int group = 0;
  int vectors = 0;  // of weights, in each slice
  size_t offset = 0;
  compute::GemmKernel::Multiply kernel = nullptr;
};

// One of several equal shares of the panels.
struct Share {
  int index = 0;
  int count = 1;
  bool backward = false;  // its panels run last to first
  int length = 1;         // with those that follow it

  template <typename T>
  std::span<T> of(std::span<T> all) const {
    return count == 1 ? all : all.first(all.size() * (index + length) / count).subspan(all.size() * index / count);
  }
};

// How a filter lies once packed for the kernel that suits it: its panels, and for bytes each channel's sum after them.
class Packing {
 public:
  Packing(Filter filter, compute::Operands operands, bool one_pixel = false, bool may_skip_zeros = false);

  const Filter& filter() const { return filter_; }
  const compute::GemmKernel& kernel() const { return *kernel_; }
  const std::vector<Panel>& panels() const { return panels_; }
  int channels() const { return filter_.groups * filter_.channels; }
  int run_slices() const { return run_slices_; }
  int kc() const { return run_slices_ * static_cast<int>(filter_.runs.size()); }
  // How many of a channel's weights a slice holds, and for bytes how many of them are not padding.
  int slice_length() const { return kernel_->kr * 4 / element_size_; }
  int slice_weights(int slice) const {
    return std::min(slice_length(), filter_.run_length - slice_start(slice % run_slices_));
  }
  int lanes() const { return lanes_; }
  size_t bytes() const { return bytes_; }
  // Whether the stored weights are rows of native values, one for each place along the depth.
  bool runs_along_channels() const;
  // Names all that `pack` depends on.
  std::string key() const;

  // The table for compute::Gemm, given where each run starts in the input.
  std::vector<ptrdiff_t> slice_offsets(const std::vector<ptrdiff_t>& run_offsets) const;

  size_t scratch_bytes() const;
  void pack(const std::byte* weights, std::byte* packed, std::byte* scratch) const;
  void pack(const Constant& weights, std::byte* packed) const;
  const int32_t* sums(const std::byte* packed) const { return reinterpret_cast<const int32_t*>(packed + sums_offset_); }
  // For compute::Gemm. The flag follows the sums.
  bool pairs_overflow(const std::byte* packed) const { return kernel_->adds_pairs && sums(packed)[channels()] != 0; }

 private:
  void lay_out_panels();
  int64_t first_weight(const Panel& panel, int channel) const;
  // `weights_of` says where the stored weights would start, of which only the panel's are then read.
  void pack_panels(FunctionRef<const std::byte*(const Panel&)> weights_of, std::byte* packed, std::byte* scratch) const;
  int slice_start(int slice) const;
  size_t row_bytes() const { return size_t{4} * kernel_->kr * kc(); }
  bool is_native_type() const;
  const std::byte* channel_row(const std::byte* weights, int64_t first, std::byte* scratch) const;

  Filter filter_;
  compute::Operands operands_;
  int element_size_;
  int lanes_;
  const compute::GemmKernel* kernel_;
  int run_slices_ = 0;
  bool contiguous_ = false;  // a channel's stored weights already are its slices
  std::vector<Panel> panels_;
  size_t sums_offset_ = 0;
  size_t bytes_ = 0;
};

}  // namespace fastlite::steps::gemm
