#include "steps/gemm/winograd_filters.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "steps/step.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {
namespace {

using compute::kWinogradTaps;

constexpr compute::Epilogue kPlainSums{.tiles_in_registers = true, .in_registers = true, .floats = {}, .integers = {}};

// Each run meets `pixels` adjacent pixels, starting at one of the taps.
Filter filter_of(const ir::Op& op, std::vector<int64_t> taps, int pixels) {
  const Shape& shape = op.input(1).shape;
  for (int64_t& tap : taps) tap *= shape[3];
  return {.type = op.input(1).type,
          .channels = shape[0],
          .channel_stride = shape.elements(1, 4),
          .runs = std::move(taps),
          .run_length = pixels * shape[3]};
}

ptrdiff_t patch_pixel_offset(const ir::Op& op, int row, int column) {
  return (ptrdiff_t{row} * WinogradFilters::kPatchColumns + column) * op.input().shape[3] * 4;
}

// Toom and Cook's method evaluates three taps as a polynomial at each point and at infinity, and divides by the
// point's distances from the others.
std::vector<std::array<float, kWinogradTaps>> mixing_for(std::span<const double> points) {
  std::vector<std::array<double, 3>> along_axis;
  for (const double point : points) {
    double distances = 1;
    for (const double other : points) distances *= other == point ? 1 : point - other;
    along_axis.push_back({1 / distances, point / distances, point * point / distances});
  }
  along_axis.push_back({0, 0, 1});
  std::vector<std::array<float, kWinogradTaps>> mixing;
  for (const auto& across : along_axis) {
    for (const auto& down : along_axis) {
      auto& weights = mixing.emplace_back();
      for (int i = 0; i < kWinogradTaps; ++i) weights[i] = static_cast<float>(down[i / 3] * across[i % 3]);
    }
  }
  return mixing;
}

// An output may err by this share of the summed magnitudes of its own terms. Those are at least its floors, and its
// bias's magnitude.
//
// Winograd's error comes from the whole tile. Were the channels independent, a typical output would be the root of
// the energy: over the channels, the taps' sum of squares times the tile's mean square. Each rounding adds a random
// share of that, which the output transform amplifies, most in a tile's corners.
constexpr double kAllowedError = 1e-5;
constexpr double kRoundingError = 2.5e-8;  // root mean square, relative
constexpr double kDeviations = 4;
constexpr double kTransformRoundings = 8;

float energy_factor(int tile_size, int channels) {
  // For evenly spread inputs, small tiles amplify only by 1.7. Their figure covers inputs that lie in one pixel.
  const double amplification = tile_size == 4 ? 8.4 : 4.5;
  // A partial sum holds half of the energy on average.
  const double roundings = channels / 2.0 + kTransformRoundings;
  const double share = kDeviations * amplification * kRoundingError / kAllowedError;
  return static_cast<float>(share * share * roundings / ((tile_size + 2) * (tile_size + 2)));
}

// Channels that are alike make partial sums, and so errors, about the root of their count larger than the energy says.
// Floors that stay as far below the taps make up for that.
float floor_cap(int channels) { return static_cast<float>(std::sqrt(1.5 / (channels + 1))); }

// The cap does not help where a window's inputs all meet a tap that is below it. So a filter whose channels are alike,
// as those of a fixed blur or edge detector are, also counts its energy up to a quarter of their number of times.
float likeness(std::span<const float> filter) {
  const size_t channels = filter.size() / kWinogradTaps;
  std::array<double, kWinogradTaps> directions{};
  for (size_t channel = 0; channel < channels; ++channel) {
    std::array<double, kWinogradTaps> taps;
    for (int tap = 0; tap < kWinogradTaps; ++tap) taps[tap] = filter[tap * channels + channel];
    const double energy = std::inner_product(taps.begin(), taps.end(), taps.begin(), 0.0);
    const double scale = energy > 0 ? 1 / std::sqrt(energy) : 0;
    for (int tap = 0; tap < kWinogradTaps; ++tap) directions[tap] += taps[tap] * scale;
  }
  const double together = std::inner_product(directions.begin(), directions.end(), directions.begin(), 0.0);
  return static_cast<float>(std::max(1.0, together / static_cast<double>(4 * channels)));
}

}  // namespace

WinogradFilters::Layout::Layout(Filter filter, const std::vector<ptrdiff_t>& run_offsets)
    : packing(std::move(filter), compute::Operands::kFloat), slice_offsets(packing.slice_offsets(run_offsets)) {}

WinogradFilters::WinogradFilters(const ir::Op& op, int tile_size)
    : positions_((tile_size + 2) * (tile_size + 2)),
      tap_(filter_of(op, {0}, 1), {0}),
      window_(filter_of(op, {0, 3, 6}, 3), {0, patch_pixel_offset(op, 1, 0), patch_pixel_offset(op, 2, 0)}),
      packed_(packed<Buffer>(op, 1, text("winograd ", tile_size, tap_.packing.key(), window_.packing.key()),
                             [&] { return pack(op, tile_size); })) {
  for (int column = 0; column < kPatchColumns - 2; ++column)
    patch_offsets_.push_back(patch_pixel_offset(op, 0, column));
}

size_t WinogradFilters::terms_offset(Terms terms) const {
  const size_t bytes = round_up(sizeof(float) * (tap_.packing.channels() + compute::kEpilogueSlack), kAlignment);
  return position_bytes() + window_.packing.bytes() + terms * bytes;
}

std::shared_ptr<Buffer> WinogradFilters::pack(const ir::Op& op, int tile_size) const {
  const Constant::Bytes weights = op.input(1).constant->bytes();
  const auto pack_into = [&](const Packing& packing, std::byte* to) {
    packing.pack(weights.get(), to, Buffer(packing.scratch_bytes()).data());
  };
  // Packing only moves weights, so the taps can be mixed afterwards, a whole vector at a time.
  const size_t bytes = tap_.packing.bytes();
  const Buffer taps(kWinogradTaps * bytes);
  for (int tap = 0; tap < kWinogradTaps; ++tap) {
    pack_into(Packing(filter_of(op, {tap}, 1), compute::Operands::kFloat), taps.data() + tap * bytes);
  }
  auto made = std::make_shared<Buffer>(terms_offset(kTermKinds));
  const auto mixing = tile_size == 4 ? mixing_for(compute::kWinogradPoints4) : mixing_for(compute::kWinogradPoints2);
  compute::transform_filters({mixing, floor_cap(op.input().shape[3])}, taps.as<float>(), bytes / sizeof(float),
                             made->as<float>());
  pack_into(window_.packing, made->data() + position_bytes());
  fill_terms(op, tile_size, weights.get(), made->data());
  return made;
}

void WinogradFilters::fill_terms(const ir::Op& op, int tile_size, const std::byte* weights, std::byte* packed) const {
  const auto terms = [&](Terms kind) { return reinterpret_cast<float*>(packed + terms_offset(kind)); };
  const Filter& filter = window_.packing.filter();
  if (const ir::Tensor* bias = optional_bias(op)) {
    read_weights(bias->type, bias->constant->bytes().get(), {0, filter.channels}, terms(kBias));
  }
  std::vector<float> own(filter.depth());
  for (int channel = 0; channel < filter.channels; ++channel) {
    read_weights(filter.type, weights, {channel * filter.channel_stride, filter.depth()}, own.data());
    // A filter of zeros makes no error, so its floor passes any finite energy.
    const bool is_zero = std::ranges::all_of(own, [](float weight) { return weight == 0; });
    terms(kFloors)[channel] = is_zero ? std::numeric_limits<float>::infinity() : std::abs(terms(kBias)[channel]);
    // More than all of the products that may underflow.
    terms(kEnergies)[channel] = 0x1p-100F;
    terms(kFactors)[channel] = energy_factor(tile_size, op.input().shape[3]) * likeness(own);
  }
}

void WinogradFilters::run(const Layout& layout, size_t weights_offset, compute::Gemm gemm) const {
  const Packing& packing = layout.packing;
  packing.kernel().id.note_run();
  gemm.slice_offsets = layout.slice_offsets.data();
  gemm.kc = packing.kc();
  gemm.run_slices = packing.run_slices();
  for (const Panel& panel : packing.panels()) {
    gemm.weights = packed_->data() + weights_offset + panel.offset;
    const std::byte* end = gemm.weights + sizeof(float) * gemm.kc * panel.vectors * packing.lanes();
    gemm.next_weights = end < packed_->data() + position_bytes() ? end : packed_->data();
    gemm.channel = panel.channel;
    gemm.channels = panel.channels;
    panel.kernel(gemm);
  }
}

void WinogradFilters::multiply(int position, const float* input, std::span<const ptrdiff_t> pixel_offsets, float* sums,
                               ptrdiff_t pitch) const {
  const int check = position - positions_;
  const Terms terms = check == compute::kWindowFloorPosition ? kFloors
                      : check == compute::kEnergyPosition    ? kEnergies
                                                             : kZeros;
  run(tap_, position * tap_.packing.bytes(),
      {.input = reinterpret_cast<const std::byte*>(input),
       .pixel_offsets = pixel_offsets.data(),
       .pixels = static_cast<int>(pixel_offsets.size()),
       .channel_terms = terms_of(terms),
       .epilogue = &kPlainSums,
       .to = {reinterpret_cast<std::byte*>(sums), pitch * static_cast<ptrdiff_t>(sizeof(float))}});
}

void WinogradFilters::convolve(const float* patch, int count, const compute::Epilogue& epilogue,
                               const compute::Destination& to) const {
  run(window_, position_bytes(),
      {.input = reinterpret_cast<const std::byte*>(patch),
       .pixel_offsets = patch_offsets_.data(),
       .pixels = count,
       .channel_terms = bias(),
       .epilogue = &epilogue,
       .to = to});
}

}  // namespace fastlite::steps::gemm
