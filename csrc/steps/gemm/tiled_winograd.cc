#include <algorithm>
#include <array>
#include <vector>

#include "compute/simd/kernel_table.h"
#include "compute/simd/machine.h"
#include "steps/cost.h"
#include "steps/epilogue.h"
#include "steps/gemm/winograd.h"
#include "steps/gemm/winograd_filters.h"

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

int positions(int size) { return (size + 2) * (size + 2) + compute::kCheckPositions; }

struct Tiling {
  compute::KernelId id;
  int size;  // 0 for the plain product
};

const compute::KernelTable<Tiling> kTilings([] {
  return std::vector<Tiling>{{{"winograd/plain"}, 0}, {{"winograd/2x2"}, 2}, {{"winograd/4x4"}, 4}};
});

using Places = std::array<compute::TilePlace, kMostTiles>;

// A block of tiles at a time is transformed, multiplied at each position, and transformed back. A tile's rounding
// errors come from all of its inputs, so one in which they might swamp some output takes the plain product instead.
class TiledWinograd final : public Step {
 public:
  TiledWinograd(const ir::Op& op, const Setup& setup, const Fusion& fusion, const Tiling& tiling)
      : id_(tiling.id),
        y_(tile_axis(op, 1, tiling.size)),
        x_(tile_axis(op, 2, tiling.size)),
        batch_(op.input().shape[0]),
        threads_(threads_for(product_time(op) / 2, setup)),
        epilogue_(op, setup, fusion),
        filters_(op, tiling.size),
        inputs_(layout(x_.inputs, op.input().shape[3])),
        outputs_(layout(x_.outputs, op.output().shape[3])) {
    // Weights that stay in L2 are cheap to read again. Others are read as seldom as L2 allows.
    const size_t cache = compute::cpu().l2_bytes;
    const size_t tile_bytes = sizeof(float) * (inputs_.tile_stride + outputs_.tile_stride);
    const size_t fitting = (filters_.position_bytes() <= cache / 3 ? cache / 4 : cache * 2) / tile_bytes;
    block_tiles_ = static_cast<int>(std::clamp<size_t>(fitting / 24 * 24, 24, kMostTiles));
    for (int tile = 0; tile < block_tiles_; ++tile) tile_offsets_.push_back(tile * inputs_.tile_stride * 4);
    block_bytes_ = std::min<int64_t>(block_tiles_, batch_ * y_.count() * x_.count()) * tile_bytes;
    const size_t patch_bytes = sizeof(float) * (y_.size + 2) * WinogradFilters::kPatchColumns * inputs_.channels;
    block_bytes_ = std::max(block_bytes_, round_up(patch_bytes + kReadSlack, kAlignment));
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

  void place_tiles(int64_t first, int count, Span rows, Places& input_places, Places& output_places) const {
    const int across = x_.count();
    const int down = y_.count();
    int64_t image = first / across / down;
    int tile_y = static_cast<int>(first / across % down);
    int tile_x = static_cast<int>(first % across);
    for (int i = 0; i < count; ++i) {
      const int y = y_.origin(tile_y);
      const int x = x_.origin(tile_x);
      const compute::TileSpan columns = x_.span(x, x_.size, 0, x_.outputs);
      input_places[i] = {static_cast<ptrdiff_t>((image * y_.inputs + y - y_.before) * x_.inputs + x - x_.before),
                         y_.span(y - y_.before, y_.size + 2, 0, y_.inputs),
                         x_.span(x - x_.before, x_.size + 2, 0, x_.inputs), y_.span(y, y_.size, 0, y_.outputs).end,
                         columns.end};
      output_places[i] = {static_cast<ptrdiff_t>((image * y_.outputs + y) * x_.outputs + x),
                          y_.span(y, y_.size, rows.begin, rows.end), columns};
      if (++tile_x < across) continue;
      tile_x = 0;
      if (++tile_y < down) continue;
      tile_y = 0;
      ++image;
    }
  }

  void run_block(const ir::Arguments& arguments, int64_t first, int64_t count, Span rows, std::byte* scratch) const {
    Places input_places, output_places, safe_places;
    place_tiles(first, static_cast<int>(count), rows, input_places, output_places);
    compute::WinogradTiles inputs = inputs_;
    compute::WinogradTiles outputs = outputs_;
    inputs.places = std::span(input_places).first(count);
    outputs.places = std::span(output_places).first(count);
    inputs.transformed = reinterpret_cast<float*>(scratch);
    outputs.transformed = inputs.transformed + count * inputs.tile_stride;
    const auto multiply = [&](Span range, std::span<const ptrdiff_t> offsets) {
      for (int position = range.begin; position < range.end; ++position) {
        filters_.multiply(position, inputs.transformed + position * inputs.position_stride, offsets,
                          outputs.transformed + position * outputs.position_stride, outputs.tile_stride);
      }
    };
    compute::transform_inputs(inputs, arguments.input<float>());
    multiply({filters_.positions(), positions(y_.size)}, std::span(tile_offsets_).first(count));
    std::array<bool, kMostTiles> risky;
    compute::find_risky_tiles(outputs, filters_.energy_factors(), risky.data());

    std::array<ptrdiff_t, kMostTiles> safe_offsets;
    size_t safe = 0;
    for (int i = 0; i < count; ++i) {
      safe_offsets[safe] = tile_offsets_[i];
      safe_places[safe] = output_places[i];
      safe += risky[i] ? 0 : 1;
    }
    if (safe > 0) {
      id_.note_run();
      multiply({0, filters_.positions()}, std::span(safe_offsets).first(safe));
      outputs.places = std::span(safe_places).first(safe);
      compute::transform_outputs(outputs, filters_.bias(), epilogue_.get(), epilogue_.destination(arguments));
    }

    // Risky tiles that lie side by side are convolved together.
    const int longest = x_.dilation == 1 ? (WinogradFilters::kPatchColumns - 2) / x_.size : 1;
    for (int i = 0, end = 1; i < count; i = end++) {
      if (!risky[i]) continue;
      while (end < count && risky[end] && end - i < longest && (first + end) % x_.count() != 0) ++end;
      compute::TilePlace from = input_places[i];
      compute::TilePlace to = output_places[i];
      from.columns.end = static_cast<int16_t>((end - 1 - i) * x_.size + input_places[end - 1].columns.end);
      to.columns.end = static_cast<int16_t>((end - 1 - i) * x_.size + output_places[end - 1].columns.end);
      convolve_plainly(arguments, from, to, inputs.transformed);
    }
  }

  void convolve_plainly(const ir::Arguments& arguments, const compute::TilePlace& from, const compute::TilePlace& to,
                        float* patch) const {
    kTilings.entries().front().id.note_run();
    const ptrdiff_t channels = inputs_.channels;
    const ptrdiff_t patch_row = WinogradFilters::kPatchColumns * channels;
    const int adjacent = x_.dilation == 1 ? from.columns.end - from.columns.begin : 1;
    for (int y = to.rows.begin; y < to.rows.end + 2; ++y) {
      float* written = patch + y * patch_row;
      float* const end = written + (to.columns.end + 2) * channels;
      for (int x = from.columns.begin; x < from.columns.end && from.rows.holds(y); x += adjacent) {
        const ptrdiff_t pixel = from.pixel + y * inputs_.row_step + x * inputs_.column_step;
        float* const column = patch + y * patch_row + x * channels;
        std::fill(written, column, 0.0F);
        written = std::copy_n(arguments.input<float>() + pixel * channels, adjacent * channels, column);
      }
      if (written < end) std::fill(written, end, 0.0F);
    }
    const compute::Destination whole = epilogue_.destination(arguments);
    for (int y = to.rows.begin; y < to.rows.end; ++y) {
      filters_.convolve(patch + y * patch_row, to.columns.end, epilogue_.get(),
                        whole.from_pixel(to.pixel + y * outputs_.row_step).at_every(outputs_.column_step));
    }
  }

  const compute::KernelId& id_;
  TileAxis y_, x_;
  int64_t batch_;
  int threads_;
  Epilogue epilogue_;
  WinogradFilters filters_;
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
  const compute::Machine& machine = compute::machine();
  // Of a vector of weights, from beyond L2. A spill also writes it.
  const double fetch = lanes * 4 * machine.vector_products_per_ns / (2 * machine.spill_bytes_per_ns);
  const auto products = [&](int64_t pixels, int taps) {
    return tap_vectors * taps * (static_cast<double>(pixels) + fetch);
  };
  if (size == 0) return products(op.output().elements() / filter[0], 9);
  const int64_t tiles = int64_t{op.input().shape[0]} * tile_axis(op, 1, size).count() * tile_axis(op, 2, size).count();
  // For each vector at each position: loads, stores and additions, and for inputs those of the check.
  const double transforms = positions(size) * (6.0 * divide_up(filter[0], lanes) + 8.0 * divide_up(filter[3], lanes));
  // Some tiles will be risky, large ones more often, and cost more than the plain product.
  const double margin = size == 4 ? 1.35 : 1.1;
  return margin * (products(tiles, positions(size)) + static_cast<double>(tiles) * transforms);
}

}  // namespace

std::unique_ptr<Step> make_tiled_winograd(const ir::Op& op, const Setup& setup, const Fusion& fusion) {
  const ir::Conv& conv = *op.as<ir::Conv>();
  if (setup.rounding == Rounding::kReference) return nullptr;
  for (const Window& window : {conv.y, conv.x}) {
    if (window.size != 3 || window.stride != 1 || window.dilation > 1024) return nullptr;
  }
  // The positions' weights are held beside the plain ones: up to 2.5 MB for large tiles, and twice that for small ones.
  const int64_t tap_bytes = op.input(1).elements() / 9 * 4;
  const Tiling& tiling = *kTilings.select([&](const Tiling& each) {
    const bool fits = each.size == 0 || tap_bytes * positions(each.size) * each.size <= (10 << 20);
    return fits ? estimate_cost(op, each.size) : compute::kUnsuited;
  });
  return tiling.size == 0 ? nullptr : std::make_unique<TiledWinograd>(op, setup, fusion, tiling);
}

}  // namespace fastlite::steps::gemm
