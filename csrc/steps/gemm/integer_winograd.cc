#include "compute/winograd/integer_winograd.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/buffer.h"
#include "compute/simd/machine.h"
#include "steps/gemm/channel_terms.h"
#include "steps/gemm/staged_step.h"
#include "steps/gemm/winograd.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {
namespace {

constexpr int kSize = compute::kIntegerTileSize;
constexpr int kMostTiles = 4 * compute::kIntegerTileMultiple;  // in a block

struct Method {
  compute::KernelId id;
  bool tiled;
};

const compute::KernelTable<Method> kMethods([] {
  return std::vector<Method>{{{"integer_winograd/plain"}, false}, {{"integer_winograd/4x4"}, true}};
});

compute::IntegerFilters filters_of(const ir::Op& op) { return {op.input(1).shape[3], op.input(1).shape[0]}; }

// Of the weights as read_weights gives them.
int weight_zero_point(const ir::Op& op) {
  return is_hybrid(op) ? 0 : op.input(1).zero_point() - (op.input(1).type == DType::kUInt8 ? 128 : 0);
}

struct TransformedFilters {
  Buffer packed;
  std::vector<int32_t> sums;  // of each channel's weights

  explicit TransformedFilters(const ir::Op& op) : packed(filters_of(op).packed_bytes()) {
    const compute::IntegerFilters filters = filters_of(op);
    const Constant::Bytes bytes = op.input(1).constant->bytes();
    const int zero_point = weight_zero_point(op);
    std::vector<int8_t> stored(size_t{9} * filters.inputs);
    sums.resize(filters.outputs + compute::kEpilogueSlack);
    const auto read = [&](int channel, int16_t* taps) {
      const auto depth = static_cast<int64_t>(stored.size());
      read_weights(weight_type(op.input(), op.input(1)), bytes.get(), {channel * depth, depth}, stored.data());
      int32_t sum = 0;
      for (const int8_t weight : stored) sum += * taps++ = static_cast<int16_t>(weight - zero_point);
      sums[channel] = sum;
    };
    filters.pack(read, packed.data());
  }
};

class IntegerWinograd final : public StagedStep {
 public:
  // A tile may reach past the input, so that is always copied.
  IntegerWinograd(const ir::Op& op, const Geometry& shape, const Setup& setup, const Fusion& fusion,
                  const compute::KernelId& id)
      : StagedStep(op, shape, setup, fusion, true),
        id_(id),
        filters_(packed<TransformedFilters>(op, 1, "integer winograd",
                                            [&] { return std::make_shared<TransformedFilters>(op); })),
        finish_(epilogue()),
        terms_(ChannelTerms::bytes(shape.output_channels, finish_)) {
    write_terms(optional_bias(op));
    convolution_ = {filters_of(op), filters_->packed.data(), terms_.as<int32_t>(),
                    &finish_,       staging().row_bytes(),   static_cast<ptrdiff_t>(shape.x.outputs)};
    // Weights that stay in L2 are cheap to read again.
    block_tiles_ = convolution_.filters.packed_bytes() <= compute::cpu().l2_bytes / 2 ? kMostTiles / 2 : kMostTiles;
    // Few of a band's rows are staged twice, and its blocks are full.
    const int64_t down = divide_up(shape.y.outputs, kSize);
    const int64_t wanted = std::max<int64_t>(divide_up<int64_t>(2 * kMostTiles, divide_up(shape.x.outputs, kSize)), 3);
    const int64_t bands = round_up(std::max<int64_t>(down / wanted, 1), shape.batch % threads() == 0 ? 1 : threads());
    adopt({.band_rows = divide_up(down, bands) * kSize,
           .spare_rows = 1,
           .work_bytes = round_up(convolution_.filters.scratch_bytes(block_tiles_), kAlignment)});
  }

  bool reads(size_t input) const override { return input != 1 && input != 2; }
  int row_multiple() const override { return kSize; }

 private:
  void write_terms(const ir::Tensor* bias) {
    const Constant::Bytes bytes = bias != nullptr ? bias->constant->bytes() : nullptr;
    const ChannelTerms terms{.channels = geometry().output_channels,
                             .bias = bytes.get(),
                             .bias_type = bias != nullptr ? bias->type : DType::kInt32,
                             .weight_sums = filters_->sums.data(),
                             .input_zero_point = staging().zero_point() - compute::kDotByteLift,
                             .depth = int64_t{9} * geometry().input_channels};
    terms.write(finish_, terms_.data());
  }

  void multiply(const ir::Arguments& /*arguments*/, const Band& band) const override {
    id_.note_run();
    const Axis& x = geometry().x;
    int64_t left = divide_up(band.rows.size(), kSize) * divide_up(x.outputs, kSize);
    std::array<compute::IntegerTile, kMostTiles> tiles;
    for (int64_t row = 0, column = 0; left > 0;) {
      const int64_t even = round_up(divide_up(left, divide_up(left, block_tiles_)), compute::kIntegerTileMultiple / 2);
      const std::span block = std::span(tiles).first(std::min(even, left));
      for (compute::IntegerTile& tile : block) {
        tile = {band.input + row * staging().row_bytes() + (column + x.reach.begin) * staging().pixel_bytes(),
                static_cast<ptrdiff_t>((band.rows.begin + row) * x.outputs + column),
                static_cast<int>(std::min<int64_t>(band.rows.size() - row, kSize)),
                static_cast<int>(std::min<int64_t>(x.outputs - column, kSize))};
        column += kSize;
        if (column >= x.outputs) column = 0, row += kSize;
      }
      compute::convolve_tiles(convolution_, block, band.to, band.work);
      left -= std::ssize(block);
    }
  }

  const compute::KernelId& id_;
  std::shared_ptr<const TransformedFilters> filters_;
  compute::Epilogue finish_;
  Buffer terms_;
  compute::IntegerConvolution convolution_;
  int block_tiles_ = 0;
};

bool can_tile(const ir::Op& op) {
  // Transformed weights are eight times as large.
  constexpr size_t kMostBytes = 5 << 18;
  const int64_t largest_weight = 128 + std::abs(weight_zero_point(op));
  return filters_of(op).packed_bytes() <= kMostBytes &&
         128 * largest_weight * 9 * filters_of(op).inputs < compute::kBoundOfWinogradSums;
}

// In the time of one multiplication of float vectors.
double estimate_cost(const ir::Op& op, bool tiled) {
  const compute::Machine& machine = compute::machine();
  const compute::IntegerFilters filters = filters_of(op);
  const Shape& output = op.output().shape;
  const int lanes = compute::cpu().vector_bytes / 4;
  const double vectors = divide_up(filters.outputs, lanes);
  const double fetch = lanes * 4 * machine.vector_products_per_ns / (2 * machine.spill_bytes_per_ns);
  if (!tiled) {
    const double product = 4 * machine.floats_per_ns() / machine.bytes_per_ns();
    return 9.0 / 4 * filters.inputs * vectors * (static_cast<double>(output.elements(0, 3)) * product + fetch);
  }
  // Only x86 has one instruction for two products of int16s, and a core with `sdot` multiplies them at half its rate.
  const bool x86 = machine.family == compute::CoreFamily::kX86;
  const double product = compute::cpu().byte_dot ? (x86 ? 1 : 4) : 2.2;
  const double tiles = 1.0 * output[0] * divide_up(output[1], kSize) * divide_up(output[2], kSize);
  // Loads, additions and stores, counted in the kernel's source.
  const double transforms = 300.0 * vectors + 200.0 * divide_up(filters.inputs, 2 * lanes);
  return 36.0 / 2 * filters.inputs * vectors * (tiles * product + fetch) + tiles * transforms;
}

}  // namespace

std::unique_ptr<Step> make_integer_winograd(const ir::Op& op, const Geometry& geometry, const Setup& setup,
                                            const Fusion& fusion) {
  for (const Window& window : {op.as<ir::Conv>()->y, op.as<ir::Conv>()->x}) {
    if (window.size != 3 || window.stride != 1 || window.dilation != 1) return nullptr;
  }
  if (!can_tile(op)) return nullptr;
  const Method& method = *kMethods.select([&](const Method& each) { return estimate_cost(op, each.tiled); });
  if (method.tiled) return std::make_unique<IntegerWinograd>(op, geometry, setup, fusion, method.id);
  method.id.note_run();
  return nullptr;
}

}  // namespace fastlite::steps::gemm
