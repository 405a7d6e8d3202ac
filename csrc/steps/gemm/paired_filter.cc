#include "steps/gemm/paired_filter.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/shape.h"
#include "compute/gemm/gemm_operands.h"
#include "compute/simd/cpu.h"

namespace fastlite::steps::gemm {
namespace {

using compute::kChunkFloats;
using compute::kPairedLanes;

template <typename Offset>
std::vector<compute::Chunk> cut_into_chunks(const std::vector<Offset>& runs, int length, int bytes_per_offset) {
  std::vector<compute::Chunk> chunks;
  for (const Offset run : runs) {
    for (int done = 0; done < length; done += kChunkFloats) {
      const int count = std::min(length - done, kChunkFloats);
      const int first = divide_up(count, 3);
      const int second = std::min(first, count - first);
      chunks.push_back(
          {static_cast<ptrdiff_t>(run * bytes_per_offset + done * 4), {first, second, count - first - second}});
    }
  }
  return chunks;
}

int count_steps(const Filter& filter) { return static_cast<int>(filter.runs.size()) * divide_up(filter.run_length, 3); }

// Both costs are for one pixel, in the time of one multiplication of vectors.
bool is_faster(const Packing& plain, int64_t pixels) {
  const Filter& filter = plain.filter();
  const int vectors = divide_up(filter.channels, kPairedLanes);
  const double chunks = static_cast<double>(filter.runs.size()) * divide_up(filter.run_length, kChunkFloats);
  const double waste = static_cast<double>(round_up<int64_t>(pixels, 4)) / static_cast<double>(pixels);
  const double paired = (vectors * (2.3 * count_steps(filter) + 4) + 18 * chunks + 14) * waste;
  return vectors >= 2 && pixels >= 12 && paired < 0.96 * plain.cost();
}

}  // namespace

struct PairedFilter::Packed {
  struct Panel {
    int channel, channels;
    size_t offset;  // in floats
  };

  Buffer weights;  // empty if they do not suit
  std::vector<Panel> panels;
  std::vector<float> input_factors, scales, pair_sums;
};

class PairedFilter::Packer {
 public:
  Packer(const Filter& filter, const std::byte* weights)
      : filter_(filter),
        weights_(weights),
        chunks_(cut_into_chunks(filter.runs, filter.run_length, sizeof(float))),
        factors_(chunks_.size() * kChunkFloats, 1.0F),
        balanced_(chunks_.size() * kChunkStride * sizeof(float)) {}

  std::shared_ptr<Packed> pack() {
    packed_->scales.resize(filter_.channels + compute::kEpilogueSlack);
    packed_->pair_sums.resize(packed_->scales.size());
    choose_factors();
    const int vectors = divide_up(filter_.channels, kPairedLanes);
    const size_t vector_floats = size_t{3} * count_steps(filter_) * kPairedLanes;
    packed_->weights = Buffer(vectors * vector_floats * sizeof(float));
    for (int first = 0; first < vectors;) {
      const int width = vectors - first == 3 ? 3 : 2;
      const int channel = first * kPairedLanes;
      packed_->panels.push_back(
          {channel, std::min(width * kPairedLanes, filter_.channels - channel), first * vector_floats});
      float* panel = packed_->weights.as<float>() + first * vector_floats;
      for (int v = 0; v < width; ++v) pack_vector(channel + v * kPairedLanes, panel + v * kPairedLanes, width);
      first += width;
    }
    if (!is_spread_evenly()) packed_->weights = Buffer();
    return packed_;
  }

 private:
  static constexpr ptrdiff_t kChunkStride = ptrdiff_t{kPairedLanes} * kChunkFloats;

  const float* balanced_row(int row) const { return balanced_.as<float>() + row * kChunkFloats; }

  // One vector's channels. Returns how many there are.
  int balance(int channel) {
    const int count = std::min(kPairedLanes, filter_.channels - channel);
    std::array<ptrdiff_t, kPairedLanes> offsets{};
    for (int i = 0; i < count; ++i) offsets[i] = static_cast<ptrdiff_t>((channel + i) * filter_.channel_stride * 4);
    compute::balance_rows(
        {weights_, std::span(offsets).first(count), chunks_, factors_.data(), static_cast<int>(filter_.depth())},
        {balanced_.as<float>(), kChunkStride, &packed_->scales[channel], &packed_->pair_sums[channel]});
    return count;
  }

  // Gives each place along the depth weights of the same size, so that a balanced input is as large as its effect.
  void choose_factors() {
    std::vector<float> squares(factors_.size());
    for (int channel = 0; channel < filter_.channels; channel += kPairedLanes) {
      const int count = balance(channel);
      for (int row = 0; row < count; ++row) {
        compute::add_squares(balanced_row(row), chunks_.size(), kChunkStride, squares.data());
      }
    }
    packed_->input_factors.resize(factors_.size());
    for (size_t i = 0; i < squares.size(); ++i) {
      finite_ = finite_ && std::isfinite(squares[i]);
      factors_[i] = 0;
      if (!std::isnormal(squares[i])) continue;
      // Alternating signs keep the pairs' own products from piling up where inputs are all positive.
      const float sign = i % kChunkFloats < kPairedLanes && i % 2 == 1 ? -1 : 1;
      packed_->input_factors[i] =
          std::ldexp(sign, (std::ilogb(squares[i] / static_cast<float>(filter_.channels)) + 1) >> 1);
      factors_[i] = 1 / packed_->input_factors[i];
      ++used_depth_;
    }
  }

  void pack_vector(int channel, float* to, int width) {
    const int count = balance(channel);
    for (int row = 0; row < count; ++row) {
      if (packed_->scales[channel + row] == 0) continue;
      const compute::RowSpread spread = compute::measure_spread(balanced_row(row), chunks_.size(), kChunkStride);
      least_spread_ =
          std::min(least_spread_, spread.magnitudes / std::sqrt(spread.squares * static_cast<float>(used_depth_)));
      nonzeros_ += spread.nonzeros;
      places_ += used_depth_;
    }
    const ptrdiff_t part_floats = ptrdiff_t{width} * kPairedLanes;
    std::array<const std::byte*, kPairedLanes> rows{};
    for (size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
      const int steps = chunks_[chunk].lengths[0];
      for (int part = 0; part < 3; ++part) {
        for (int i = 0; i < kPairedLanes; ++i) {
          rows[i] = reinterpret_cast<const std::byte*>(balanced_row(i) + chunk * kChunkStride + part * kPairedLanes);
        }
        compute::pack_rows(rows.data(), 1,
                           {reinterpret_cast<std::byte*>(to + part * part_floats), 12 * part_floats, steps});
      }
      to += 3 * part_floats * steps;
    }
  }

  // A result's error follows all of a pixel's inputs, even those that its channel ignores. So filter banks, selections
  // and other sparse matrices stay plain. Normal weights have a mean magnitude of 0.8 times their root mean square.
  bool is_spread_evenly() const { return finite_ && least_spread_ >= 0.25F && 8 * nonzeros_ >= 7 * places_; }

  const Filter& filter_;
  const std::byte* weights_;
  std::vector<compute::Chunk> chunks_;
  std::vector<float> factors_;
  Buffer balanced_;
  std::shared_ptr<Packed> packed_ = std::make_shared<Packed>();
  bool finite_ = true;
  int used_depth_ = 0;
  float least_spread_ = 1;
  int64_t nonzeros_ = 0;
  int64_t places_ = 0;
};

std::unique_ptr<PairedFilter> PairedFilter::make(const Packing& plain, const Constant& weights,
                                                 const std::vector<ptrdiff_t>& run_offsets, int64_t pixels) {
  const Filter& filter = plain.filter();
  if (!compute::cpu().separate_adders || filter.type != DType::kFloat32 || filter.groups != 1 ||
      filter.depth_stride != 1 || !is_faster(plain, pixels)) {
    return nullptr;
  }
  auto paired = std::make_unique<PairedFilter>();
  paired->packed_ =
      weights.derived<Packed>("paired " + plain.key(), [&] { return Packer(filter, weights.bytes().get()).pack(); });
  if (paired->packed_->weights.size() == 0) return nullptr;

  paired->chunks_ = cut_into_chunks(run_offsets, filter.run_length, 1);
  paired->depth_ = static_cast<int>(filter.depth());
  constexpr int kMultiple = compute::kPairedRowMultiple;
  // Weights that do not stay in L2 are read as seldom as can be.
  const bool light = paired->packed_->weights.size() <= compute::cpu().l2_bytes / 3;
  const size_t fitting = compute::cpu().l2_bytes / 3 / (paired->chunks_.size() * kChunkFloats * sizeof(float));
  paired->most_pixels_ = static_cast<int>(std::clamp<size_t>(fitting / kMultiple, 1, light ? 3 : 9)) * kMultiple;
  for (size_t chunk = 0; chunk < paired->chunks_.size(); ++chunk) {
    for (int step = 0; step < paired->chunks_[chunk].lengths[0]; ++step) {
      paired->step_offsets_.push_back(static_cast<ptrdiff_t>(chunk) * paired->most_pixels_ * kChunkFloats + step);
    }
  }
  return paired;
}

size_t PairedFilter::scratch_bytes() const {
  return round_up(sizeof(float) * most_pixels_ * (chunks_.size() * kChunkFloats + 2), kAlignment);
}

void PairedFilter::multiply(const compute::Gemm& gemm, Share share, std::byte* scratch) const {
  compute::PairedGemm paired;
  paired.inputs.values = reinterpret_cast<float*>(scratch);
  paired.inputs.chunk_stride = ptrdiff_t{most_pixels_} * kChunkFloats;
  paired.inputs.scales = paired.inputs.values + chunks_.size() * paired.inputs.chunk_stride;
  paired.inputs.pair_sums = paired.inputs.scales + most_pixels_;
  paired.step_offsets = step_offsets_;
  paired.scales = packed_->scales.data();
  paired.pair_sums = packed_->pair_sums.data();
  paired.bias = static_cast<const float*>(gemm.channel_terms);
  paired.epilogue = gemm.epilogue;
  const std::span<const Packed::Panel> panels = share.of(std::span(packed_->panels));
  const int passes = divide_up(gemm.pixels, most_pixels_);
  const int per_pass = round_up(divide_up(gemm.pixels, passes), compute::kPairedRowMultiple);
  for (int first = 0; first < gemm.pixels; first += per_pass) {
    paired.pixels = std::min(gemm.pixels - first, per_pass);
    paired.to = gemm.to.from_pixel(first);
    compute::balance_rows({gemm.input,
                           {gemm.pixel_offsets + first, static_cast<size_t>(paired.pixels)},
                           chunks_,
                           packed_->input_factors.data(),
                           depth_},
                          paired.inputs);
    for (size_t i = 0; i < panels.size(); ++i) {
      const Packed::Panel& panel = panels[i];
      paired.next_weights = packed_->weights.as<float>() + panels[i + 1 < panels.size() ? i + 1 : 0].offset;
      paired.weights = packed_->weights.as<float>() + panel.offset;
      paired.channel = panel.channel;
      paired.channels = panel.channels;
      compute::multiply_pairs(paired);
    }
  }
}

}  // namespace fastlite::steps::gemm
