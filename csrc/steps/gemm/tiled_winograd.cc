#include <algorithm>
#include <array>
#include <vector>

#include "compute/simd/cpu.h"
#include "steps/epilogue.h"
#include "steps/gemm/mixed_filters.h"
#include "steps/gemm/toom_cook.h"
#include "steps/gemm/winograd.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {
namespace {

constexpr int kMostTiles = 96;  // in a block

// The tiles along one axis. Under a dilation d, each d consecutive tiles are interleaved.
struct TileAxis {
  int size, dilation, before, inputs, outputs;

  int stretch() const { return size * dilation; }
  int first_tile(int output) const { return output / stretch() * dilation; }
  int end_tile(int end_output) const {
    return std::min(divide_up(end_output, stretch()) * dilation, first_tile(outputs) + outputs % stretch());
  }
  int count() const { return end_tile(outputs); }
  int origin(int tile) const { return dilation == 1 ? tile * size : tile / dilation * stretch() + tile % dilation; }
  // Which of `length` places from `first` on lie in [begin, end).
  compute::TileSpan span(int first, int length, int begin, int end) const {
    const auto places = [&](int limit) {
      const int distance = std::max(limit - first, 0);
      return static_cast<int16_t>(std::min(dilation == 1 ? distance : divide_up(distance, dilation), length));
    };
    return {places(begin), places(end)};
  }
};

TileAxis tile_axis(const ir::Op& op, int axis, int size) {
  const Window& window = axis == 1 ? op.as<ir::Conv>()->y : op.as<ir::Conv>()->x;
  return {size, window.dilation, window.before, op.input().shape[axis], op.output().shape[axis]};
}

int positions(int size) { return (size + 2) * (size + 2); }

Filter tap_filter(const ir::Op& op) {
  const Shape& shape = op.input(1).shape;
  return {.type = op.input(1).type,
          .channels = shape[0],
          .channel_stride = shape.elements(1, 4),
          .runs = {0},
          .run_length = shape[3]};
}

MixedFilters mix_taps(const ir::Op& op, int size) {
  const Filter tap = tap_filter(op);
  std::array<std::vector<int64_t>, 9> taps;
  for (int i = 0; i < 9; ++i) taps[i] = {int64_t{i} * tap.run_length};
  const ToomCook matrices = size == 4 ? ToomCook(compute::kWinogradPoints4, 3) : ToomCook(compute::kWinogradPoints2, 3);
  std::vector<compute::MixingWeights> mixing;
  for (const std::vector<double>& across : matrices.filtering) {
    for (const std::vector<double>& down : matrices.filtering) {
      compute::MixingWeights& weights = mixing.emplace_back();
      for (int i = 0; i < 9; ++i) weights[i] = static_cast<float>(down[i / 3] * across[i % 3]);
    }
  }
  return {op, tap, taps, mixing, {0}};
}

// A block of tiles at a time is transformed, multiplied at each position, and transformed back.
class TiledWinograd final : public Step {
 public:
  TiledWinograd(const ir::Op& op, const Setup& setup, const Fusion& fusion, int size)
      : y_(tile_axis(op, 1, size)),
        x_(tile_axis(op, 2, size)),
        batch_(op.input().shape[0]),
        threads_(ir::multiply_adds(op) >= 1'500'000 ? setup.threads : 1),
        epilogue_(op, op.as<ir::Conv>()->clamp, setup, fusion),
        filters_(mix_taps(op, size)),
        inputs_(layout(x_.inputs, op.input().shape[3])),
        outputs_(layout(x_.outputs, op.output().shape[3])) {
    // Weights that stay in L2 are cheap to read again. Others are read as seldom as L2 allows.
    const size_t cache = compute::cpu().l2_bytes;
    const size_t tile_bytes = sizeof(float) * (inputs_.tile_stride + outputs_.tile_stride);
    const size_t fitting = (filters_.bytes() <= cache / 3 ? cache / 4 : cache * 2) / tile_bytes;
    block_tiles_ = static_cast<int>(std::clamp<size_t>(fitting / 24 * 24, 24, kMostTiles));
    for (int tile = 0; tile < block_tiles_; ++tile) tile_offsets_.push_back(tile * inputs_.tile_stride * 4);
    block_bytes_ = std::min<int64_t>(block_tiles_, batch_ * y_.count() * x_.count()) * tile_bytes;
  }

  size_t scratch_bytes() const override { return block_bytes_ * threads_; }
  bool reads(size_t input) const override { return input != 1 && input != 2; }

  void run(const ir::Arguments& arguments) override {
    const int64_t tiles = batch_ * y_.count() * x_.count();
    const int64_t per_block = block_size(tiles, threads_);
    const auto run_task = [&](int64_t block, int thread) {
      run_block(arguments, block * per_block, std::min(tiles - block * per_block, per_block), {0, y_.outputs},
                arguments.scratch + thread * block_bytes_);
    };
    ThreadPool alone;
    (threads_ > 1 ? arguments.pool : alone).run(divide_up(tiles, per_block), run_task);
  }

  bool splits_by_rows() const override { return batch_ == 1; }
  int row_multiple() const override { return y_.stretch(); }
  size_t row_scratch_bytes(int /*rows*/) const override { return block_bytes_; }

  // A tile rounds differently without all of its inputs.
  Span input_rows(size_t input, Span output) const override {
    if (input != 0) return output;
    const auto inside = [&](int row) { return std::clamp(row - y_.before, 0, y_.inputs); };
    return {inside(output.begin / y_.stretch() * y_.stretch()),
            inside(round_up(output.end, y_.stretch()) + 2 * y_.dilation)};
  }

  void run_rows(const ir::Arguments& arguments, Span rows) const override {
    const int64_t begin = int64_t{y_.first_tile(rows.begin)} * x_.count();
    const int64_t end = int64_t{y_.end_tile(rows.end)} * x_.count();
    if (begin >= end) return;
    const int64_t per_block = block_size(end - begin, 1);
    for (int64_t first = begin; first < end; first += per_block) {
      run_block(arguments, first, std::min(end - first, per_block), rows, arguments.scratch);
    }
  }

 private:
  compute::WinogradTiles layout(int width, int channels) const {
    const int lanes = compute::cpu().vector_bytes / 4;
    const int padded = round_up(channels, lanes);
    // An odd number of cache lines spreads the tiles over the cache's sets.
    return {.size = y_.size,
            .places = {},
            .row_step = ptrdiff_t{y_.dilation} * width,
            .column_step = x_.dilation,
            .channels = channels,
            .tile_stride = round_up(ptrdiff_t{padded} * positions(y_.size), 32) + 16,
            .position_stride = padded};
  }

  int64_t block_size(int64_t tiles, int threads) const {
    const int64_t even = divide_up(tiles, round_up(divide_up<int64_t>(tiles, block_tiles_), threads));
    return std::min<int64_t>(round_up<int64_t>(even, even > 16 ? 8 : 1), block_tiles_);
  }

  void run_block(const ir::Arguments& arguments, int64_t first, int64_t count, Span rows, std::byte* scratch) const {
    std::array<compute::TilePlace, kMostTiles> input_places, output_places;
    const int across = x_.count();
    const int down = y_.count();
    int64_t image = first / across / down;
    int tile_y = static_cast<int>(first / across % down);
    int tile_x = static_cast<int>(first % across);
    for (int i = 0; i < count; ++i) {
      const int y = y_.origin(tile_y);
      const int x = x_.origin(tile_x);
      input_places[i] = {static_cast<ptrdiff_t>((image * y_.inputs + y - y_.before) * x_.inputs + x - x_.before),
                         y_.span(y - y_.before, y_.size + 2, 0, y_.inputs),
                         x_.span(x - x_.before, x_.size + 2, 0, x_.inputs)};
      output_places[i] = {static_cast<ptrdiff_t>((image * y_.outputs + y) * x_.outputs + x),
                          y_.span(y, y_.size, rows.begin, rows.end), x_.span(x, x_.size, 0, x_.outputs)};
      if (++tile_x < across) continue;
      tile_x = 0;
      if (++tile_y < down) continue;
      tile_y = 0;
      ++image;
    }

    compute::WinogradTiles inputs = inputs_;
    compute::WinogradTiles outputs = outputs_;
    inputs.places = std::span(input_places).first(count);
    outputs.places = std::span(output_places).first(count);
    inputs.transformed = reinterpret_cast<float*>(scratch);
    outputs.transformed = inputs.transformed + count * inputs.tile_stride;
    compute::transform_inputs(inputs, arguments.input<float>());
    for (int position = 0; position < positions(y_.size); ++position) {
      filters_.multiply(position, inputs.transformed + position * inputs.position_stride,
                        std::span(tile_offsets_).first(count), outputs.transformed + position * outputs.position_stride,
                        outputs.tile_stride);
    }
    compute::transform_outputs(outputs, filters_.bias(), epilogue_.get(), epilogue_.destination(arguments));
  }

  TileAxis y_, x_;
  int64_t batch_;
  int threads_;
  Epilogue epilogue_;
  MixedFilters filters_;
  compute::WinogradTiles inputs_, outputs_;
  int block_tiles_ = 0;
  size_t block_bytes_ = 0;
  std::vector<ptrdiff_t> tile_offsets_;
};

// In the time of one multiplication of vectors. A size of 0 is the plain product.
double estimate_cost(const ir::Op& op, int size) {
  const Shape& filter = op.input(1).shape;
  const int lanes = compute::cpu().vector_bytes / 4;
  const double tap_vectors = static_cast<double>(filter[0]) * filter[3] / lanes;
  // A vector of weights comes from beyond L2 in about six of them.
  const auto products = [&](int64_t pixels, int taps) {
    return tap_vectors * taps * (static_cast<double>(pixels) + 6);
  };
  if (size == 0) return products(op.output().elements() / filter[0], 9);
  const int64_t tiles = int64_t{op.input().shape[0]} * tile_axis(op, 1, size).count() * tile_axis(op, 2, size).count();
  const double transforms = 6.0 * positions(size) * (divide_up(filter[0], lanes) + divide_up(filter[3], lanes));
  return products(tiles, positions(size)) + static_cast<double>(tiles) * transforms;
}

}  // namespace

std::unique_ptr<Step> make_tiled_winograd(const ir::Op& op, const Setup& setup, const Fusion& fusion) {
  const ir::Conv& conv = *op.as<ir::Conv>();
  for (const Window& window : {conv.y, conv.x}) {
    if (window.size != 3 || window.stride != 1 || window.dilation > 1024) return nullptr;
  }
  // Large tiles quadruple the weights' memory, and small ones nearly double it.
  constexpr int64_t kMostExtraBytes = 2 << 20;
  const int64_t tap_bytes = op.input(1).elements() / 9 * 4;
  int best_size = 0;
  double least_cost = 0.85 * estimate_cost(op, 0);
  for (const int size : {2, 4}) {
    const double cost = estimate_cost(op, size);
    if (cost >= least_cost || tap_bytes * (positions(size) - 9) > kMostExtraBytes) continue;
    best_size = size;
    least_cost = cost;
  }
  if (best_size == 0) return nullptr;
  return std::make_unique<TiledWinograd>(op, setup, fusion, best_size);
}

}  // namespace fastlite::steps::gemm
