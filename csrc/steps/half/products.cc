#include <algorithm>
#include <array>
#include <utility>

#include "base/buffer.h"
#include "steps/half/half_step.h"

namespace fastlite::steps::half {
namespace {

using compute::kHalfKernels;
using compute::kHalfLanes;
using Matrices = std::vector<std::vector<Half>>;
using Taps = std::vector<gemm::Axis::Tap>;

// As compute::HalfProduct reads them. `weight(channel, k)` is for k below `depth`.
template <typename Weight>
std::vector<Half> pack_panels(int channels, int64_t depth, const Weight& weight) {
  std::vector<float> packed(round_up(channels, kHalfLanes) * depth);
  for (int vector = 0; vector < channels; vector += kHalfLanes) {
    const int panel = vector / compute::kHalfPanel * compute::kHalfPanel;
    const int width = std::min(round_up(channels - panel, kHalfLanes), compute::kHalfPanel);
    const int start = compute::half_vector_start(vector, channels);
    for (int lane = 0; lane < std::min(channels, kHalfLanes); ++lane) {
      float* const column = packed.data() + panel * depth + (vector - panel) + lane;
      for (int64_t k = 0; k < depth; ++k) column[k * width] = weight(start + lane, k);
    }
  }
  return to_halves(packed);
}

// Any convolution or matrix product. A transposed convolution has a filter for each pair of phases.
class Product final : public HalfStep {
 public:
  explicit Product(const Layer& layer) : HalfStep(layer, 1) {
    const gemm::Axis& y = geometry_.y;
    const gemm::Axis& x = geometry_.x;
    const int depth = geometry_.input_channels;
    std::vector<int64_t> all_taps;  // in the filter, with -1 after each phase's
    for (const Taps& rows : y.phases) {
      for (const Taps& columns : x.phases) {
        const auto count = static_cast<int>(columns.size());
        const bool adjacent = count > 0 && columns.back().offset - columns.front().offset == count - 1;
        Phase& phase = phases_.emplace_back(Phase{{}, adjacent ? count * depth : depth});
        for (const auto& row : rows) {
          for (const auto& column : columns) {
            all_taps.push_back(int64_t{row.index} * x.filter_size + column.index);
            if (adjacent && &column != &columns.front()) continue;
            phase.run_offsets.push_back(row.offset * row_pitch_ + column.offset * depth);
          }
        }
        all_taps.push_back(-1);
      }
    }
    weights_ = pack_filters(layer.op, all_taps, depth);
    const int64_t line = divide_up<int64_t>(x.outputs, x.period);
    for (int64_t row = 0; row < (by_lines() ? 1 : band_rows_); ++row) {
      for (int64_t column = 0; column < line; ++column) {
        pixel_offsets_.push_back(row * y.stride * row_pitch_ + column * x.stride * depth);
      }
    }
  }

 private:
  struct Phase {
    std::vector<ptrdiff_t> run_offsets;
    int run_length;
  };

  static std::shared_ptr<const Matrices> pack_filters(const ir::Op& op, const std::vector<int64_t>& taps, int depth) {
    return packed<Matrices>(op, 1, taps, [&] {
      const std::vector<float> stored = read_constant(op.input(1));
      const int channels = op.input(1).shape[0];
      auto filters = std::make_shared<Matrices>();
      std::vector<int64_t> places;
      for (const int64_t tap : taps) {
        for (int k = 0; k < depth && tap >= 0; ++k) places.push_back(tap * depth + k);
        if (tap >= 0) continue;
        filters->push_back(pack_panels(channels, std::ssize(places), [&](int64_t channel, int64_t k) {
          return stored[channel * (stored.size() / channels) + places[k]];
        }));
        places.clear();
      }
      return filters;
    });
  }

  // Whether a phase's outputs in different rows are not evenly spaced.
  bool by_lines() const { return geometry_.y.period > 1 || geometry_.x.period > 1; }

  void compute_band(const Band& band) const override {
    const gemm::Axis& y = geometry_.y;
    const gemm::Axis& x = geometry_.x;
    const auto columns = static_cast<int>(x.phases.size());
    for (int index = 0; index < std::ssize(phases_); ++index) {
      const Phase& phase = phases_[index];
      const Interval turns = y.turns(band.rows, index / columns);
      const int64_t together = by_lines() ? 1 : turns.size();
      const auto count = static_cast<int>(together * x.turns({0, x.outputs}, index % columns).end);
      for (int64_t turn = turns.begin; turn < turns.end; turn += together) {
        const int64_t first = band.first_pixel + (turn * y.period + index / columns) * x.outputs + index % columns;
        kHalfKernels.multiply(
            {band.input + turn * y.stride * row_pitch_, pixel_offsets_.data(), phase.run_offsets.data(),
             static_cast<int>(phase.run_offsets.size()), phase.run_length, (*weights_)[index].data()},
            band.epilogue, {static_cast<ptrdiff_t>(first), count, x.period});
      }
    }
  }

  std::vector<Phase> phases_;
  std::vector<ptrdiff_t> pixel_offsets_;
  std::shared_ptr<const Matrices> weights_;
};

// F(2x2, 3x3). Larger tiles would lose too many of the 11 bits, and let an input reach outputs that do not read it.
class Winograd final : public HalfStep {
 public:
  explicit Winograd(const Layer& layer)
      : HalfStep(layer, 2),
        weights_(packed<Matrices>(layer.op, 1, {}, [&] { return mix_taps(layer.op.input(1)); })),
        zeros_(geometry_.output_channels) {
    for (int tile = 0; tile < kBlockTiles; ++tile) tile_offsets_[tile] = ptrdiff_t{tile} * geometry_.input_channels;
    work_bytes_ = round_up(
        kPositions * (pitch(geometry_.input_channels) + pitch(geometry_.output_channels)) * sizeof(Half) + kReadSlack,
        kAlignment);
  }

 private:
  static constexpr int kPositions = 16;
  static constexpr int kBlockTiles = 32;
  static constexpr int kRunTiles = compute::HalfTiles::kMostTiles;

  // Some tiles side by side, and where they lie in their block.
  struct Run {
    int64_t row, column;
    int first, tiles;
  };

  // A cache line more spreads the positions over the cache's sets.
  static ptrdiff_t pitch(int channels) { return ptrdiff_t{kBlockTiles} * channels + 32; }

  static std::shared_ptr<Matrices> mix_taps(const ir::Tensor& weights) {
    constexpr float kMixing[4][3] = {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}};
    const std::vector<float> stored = read_constant(weights);
    const int64_t depth = weights.shape[3];
    auto filters = std::make_shared<Matrices>();
    for (const auto& down : kMixing) {
      for (const auto& across : kMixing) {
        filters->push_back(pack_panels(weights.shape[0], depth, [&](int64_t channel, int64_t k) {
          float sum = 0;
          for (int tap = 0; tap < 9; ++tap)
            sum += down[tap / 3] * across[tap % 3] * stored[(channel * 9 + tap) * depth + k];
          return sum;
        }));
      }
    }
    return filters;
  }

  void compute_band(const Band& band) const override {
    std::array<Run, kBlockTiles> runs;
    size_t count = 0;
    int tiles = 0;
    for (int64_t row = band.rows.begin / 2 * 2; row < band.rows.end; row += 2) {
      for (int64_t column = 0; column < geometry_.x.outputs;) {
        const auto left = static_cast<int>(divide_up<int64_t>(geometry_.x.outputs - column, 2));
        const Run& run = runs[count++] = {row, column, tiles, std::min({left, kRunTiles, kBlockTiles - tiles})};
        column += 2 * int64_t{run.tiles};
        tiles += run.tiles;
        if (tiles == kBlockTiles) compute_block(band, {runs.data(), std::exchange(count, 0)}, std::exchange(tiles, 0));
      }
    }
    if (tiles > 0) compute_block(band, {runs.data(), count}, tiles);
  }

  void compute_block(const Band& band, std::span<const Run> runs, int tiles) const {
    const int depth = geometry_.input_channels;
    const int channels = geometry_.output_channels;
    Half* const products = band.work + kPositions * pitch(depth);
    for (const Run& run : runs) {
      const Half* corner = band.input + (run.row + geometry_.y.reach.begin) * row_pitch_ +
                           (run.column + geometry_.x.reach.begin) * depth;
      kHalfKernels.transform_inputs(corner, row_pitch_,
                                    {run.tiles, depth, band.work + ptrdiff_t{run.first} * depth, pitch(depth)});
    }
    constexpr ptrdiff_t kOneRun = 0;
    for (int position = 0; position < kPositions; ++position) {
      kHalfKernels.multiply(
          {band.work + position * pitch(depth), tile_offsets_.data(), &kOneRun, 1, depth, (*weights_)[position].data()},
          {.channels = channels, .bias = zeros_.data(), .output = products + position * pitch(channels)}, {0, tiles});
    }
    for (const Run& run : runs) {
      const auto pixels = [&](int64_t row) -> compute::HalfPixels {
        const int64_t count = std::min(2 * int64_t{run.tiles}, geometry_.x.outputs - run.column);
        return {static_cast<ptrdiff_t>(band.first_pixel + row * geometry_.x.outputs + run.column),
                row >= band.rows.begin && row < band.rows.end ? static_cast<int>(count) : 0};
      };
      kHalfKernels.transform_outputs({run.tiles, channels, products + ptrdiff_t{run.first} * channels, pitch(channels)},
                                     band.epilogue, pixels(run.row), pixels(run.row + 1));
    }
  }

  std::shared_ptr<const Matrices> weights_;  // by position
  std::vector<Half> zeros_;
  std::array<ptrdiff_t, kBlockTiles> tile_offsets_{};
};

}  // namespace

std::unique_ptr<Step> make_product(const Layer& layer) { return std::make_unique<Product>(layer); }

std::unique_ptr<Step> make_winograd(const Layer& layer) { return std::make_unique<Winograd>(layer); }

}  // namespace fastlite::steps::half
