#include "compute/depthwise/depthwise.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "base/buffer.h"
#include "base/shape.h"

namespace fastlite::compute {
namespace {

using Input = Depthwise::Input;

// A kernel's cost is a rank: tiles take any window, and the others are quicker or slower than they.
constexpr double kQuickest = 0, kQuicker = 1, kTiled = 2, kSlower = 3;

// Small square windows that move by one column, or by two undilated.
bool is_sweepable(const Depthwise& depthwise, Input input) {
  const Sliding& x = depthwise.x;
  return depthwise.input == input && depthwise.y.size == x.size && (x.size == 3 || x.size == 5) &&
         (x.stride == 1 || (x.stride == 2 && x.dilation == 1));
}

bool only_clamps(const Epilogue& epilogue) {
  return epilogue.residual_channels == 0 && epilogue.floats.slopes == nullptr;
}

int count_parts(IntegerRange weights, IntegerRange factors) {
  return std::max({divide_up(weights.max, factors.max), divide_up(-weights.min, -factors.min), 1});
}

// Sweeps read padding from a row in the scratch.
size_t padding_row_bytes(const Depthwise& depthwise) {
  const size_t size = depthwise.input == Input::kFloat ? sizeof(float) : 1;
  return round_up(size * depthwise.x.inputs * depthwise.channels, kAlignment) + 2 * kAlignment;
}

double float_sweep_cost(const Depthwise& depthwise, const Epilogue& epilogue) {
  const Sliding& x = depthwise.x;
  const bool strides_alike = depthwise.y.stride == x.stride && (x.stride == 1 || depthwise.y.dilation == 1);
  if (!is_sweepable(depthwise, Input::kFloat) || !strides_alike || !only_clamps(epilogue) ||
      x.before > x.extent() - x.stride || x.first(x.outputs - 1) >= x.inputs) {
    return kUnsuited;
  }
  // Pixels this far apart fall into two of the cache's sets, which cannot hold a sweep's rows.
  const bool collides = depthwise.channels % 512 == 0;
  return collides ? kSlower : kQuicker;
}

void plan_float_sweep(DepthwisePlan& plan) {
  plan.kernel = float_sweep_kernel(plan.depthwise.x);
  plan.row_multiple = 2 * plan.depthwise.y.dilation;
  // A pass takes part of a cache line from each pixel of a dozen rows, and the next ones take the rest.
  constexpr int kMostColumns = 64;
  if (cpu().vector_bytes < 64)
    plan.columns = divide_up(plan.columns, std::max(divide_up(plan.columns, kMostColumns), 1));
  plan.scratch_bytes = padding_row_bytes(plan.depthwise);
}

double wide_sweep_cost(const Depthwise& depthwise, const Epilogue& epilogue) {
  const bool suits = is_sweepable(depthwise, Input::kBytes) && depthwise.x.size == 3 && only_packs_bytes(epilogue);
  return suits ? kQuicker : kUnsuited;
}

void plan_wide_sweep(DepthwisePlan& plan) {
  plan.depthwise.layout = Depthwise::Layout::kSweptQuads;
  plan.kernel = wide_sweep_kernel(plan.depthwise);
  const int last_channels = (plan.channels - 1) % cpu().vector_bytes + 1;
  plan.row_multiple = std::min(static_cast<int>(std::bit_floor<unsigned>(cpu().vector_bytes / last_channels)), 4);
  plan.scratch_bytes = padding_row_bytes(plan.depthwise);
}

// The bytes after which a row's channels and its vectors both repeat.
int flat_period(const Depthwise& depthwise) { return std::lcm(depthwise.channels, cpu().vector_bytes); }

double flat_sweep_cost(const Depthwise& depthwise, const Epilogue& epilogue) {
  const Sliding& y = depthwise.y;
  if (wide_sweep_cost(depthwise, epilogue) == kUnsuited || depthwise.channels >= cpu().vector_bytes ||
      depthwise.x.stride > 1 || y.stride > 1 || y.dilation > 1 || flat_period(depthwise) > kLongestPeriod) {
    return kUnsuited;
  }
  const bool large = y.outputs >= 8 && int64_t{depthwise.x.outputs} * depthwise.channels >= 2 * flat_period(depthwise);
  return large ? kQuickest : kSlower;
}

void plan_flat_sweep(DepthwisePlan& plan) {
  plan.depthwise.layout = Depthwise::Layout::kSweptQuads;
  plan.depthwise.period = flat_period(plan.depthwise);
  plan.kernel = wide_sweep_kernel(plan.depthwise);
}

double pair_sweep_cost(const Depthwise& depthwise, const Epilogue& epilogue) {
  const bool rescales = epilogue.rule == Epilogue::Rule::kHybrid && only_clamps(epilogue);
  const bool packs = only_packs_bytes(epilogue) && epilogue.integers.table == nullptr;
  if (!is_sweepable(depthwise, Input::kBytes) || !(rescales || packs) || depthwise.channels < cpu().vector_bytes / 2 ||
      depthwise.y.stride != depthwise.x.stride || (depthwise.y.stride == 2 && depthwise.y.dilation > 1)) {
    return kUnsuited;
  }
  return depthwise.y.outputs > 1 ? kQuicker : kSlower;
}

void plan_pair_sweep(DepthwisePlan& plan) {
  constexpr size_t kCacheLine = 64;
  Depthwise& depthwise = plan.depthwise;
  depthwise.layout = Depthwise::Layout::kRowPairs;
  depthwise.parts = count_parts(depthwise.weights, RowPairLayout::of(depthwise.x).factors());
  plan.kernel = pair_sweep_kernel(depthwise.x);
  plan.row_multiple = 2 * depthwise.y.dilation;
  plan.scratch_bytes = padding_row_bytes(depthwise);
  // A pass touches a line of each pixel, whose other channels the next passes want.
  const size_t lines = (depthwise.y.size + depthwise.y.stride) * depthwise.x.stride + 2;
  const auto fitting = static_cast<int>(cpu().l1_bytes * 3 / 4 / (lines * std::min<size_t>(plan.channels, kCacheLine)));
  plan.columns = divide_up(plan.columns, std::max(divide_up(plan.columns, std::max(fitting, 1)), 1));
}

// A streaming model's window covers its whole input.
double one_window_cost(const Depthwise& depthwise, const Epilogue& /*epilogue*/) {
  const auto covers = [](const Sliding& axis) {
    return axis.outputs == 1 && axis.dilation == 1 && axis.first(0) == 0 && axis.size <= axis.inputs;
  };
  const bool suits = depthwise.input == Input::kBytes && covers(depthwise.y) && covers(depthwise.x);
  return suits && depthwise.parts == 1 ? kQuicker : kUnsuited;
}

template <Input kInput>
double tiles_cost(const Depthwise& depthwise, const Epilogue& /*epilogue*/) {
  return depthwise.input == kInput ? kTiled : kUnsuited;
}

template <DepthwiseKernel (*kKernel)(const Depthwise&)>
void plan_tiles(DepthwisePlan& plan) {
  constexpr int kWidestWholePixel = 192;
  constexpr int kSliceChannels = 128;
  const Sliding& y = plan.depthwise.y;
  const Sliding& x = plan.depthwise.x;
  const bool bytes = plan.depthwise.input == Input::kBytes;
  plan.kernel = kKernel(plan.depthwise);
  if (bytes && y.stride == 1) plan.row_multiple = 2 * y.dilation;
  if (plan.channels > kWidestWholePixel) plan.channels = kSliceChannels;
  const int64_t lines = bytes ? QuadLayout(y.size).count : y.size;

  const int64_t fitting = static_cast<int64_t>(cpu().l1_bytes / 2) / (lines * plan.channels * 4);
  const int64_t unit = int64_t{kDepthwiseTile} * x.dilation;
  const int64_t most = std::max((fitting - x.extent()) / x.stride / unit, int64_t{1}) * unit;
  // A last piece of less than a tile joins the others.
  const int64_t pieces = std::max<int64_t>(divide_up(x.outputs - unit + 1, most), 1);
  plan.columns = static_cast<int>(std::min<int64_t>(round_up(divide_up<int64_t>(x.outputs, pieces), unit), x.outputs));

  // Whole vectors of bytes are interleaved, and they may reach past the end of a line.
  const size_t line =
      (x.reach({0, plan.columns}).size() * round_up<size_t>(plan.channels, kAlignment) + kAlignment) * 4;
  plan.scratch_bytes = bytes ? lines * line : 0;
}

struct Entry {
  KernelId id;
  double (*cost)(const Depthwise&, const Epilogue&);
  void (*plan)(DepthwisePlan&);  // changes a plan that takes the region in one piece
};

const KernelTable<Entry> kKernels([] {
  std::vector<Entry> entries{
      {{"depthwise/float_tiles"}, tiles_cost<Input::kFloat>, plan_tiles<float_tiles_kernel>},
      {{"depthwise/float_sweep"}, float_sweep_cost, plan_float_sweep},
      {{"depthwise/int16_tiles"}, tiles_cost<Input::kInt16>, plan_tiles<int16_tiles_kernel>},
      {{"depthwise/byte_tiles"}, tiles_cost<Input::kBytes>, plan_tiles<byte_tiles_kernel>},
      {{"depthwise/one_window"}, one_window_cost, [](DepthwisePlan& plan) { plan.kernel = one_window_kernel(); }},
  };
  if (pair_sweep_kernel({}) != nullptr) entries.push_back({{"depthwise/pair_sweep"}, pair_sweep_cost, plan_pair_sweep});
  if (cpu().isa == Isa::kAvx512Vnni) {
    entries.push_back({{"depthwise/wide_sweep"}, wide_sweep_cost, plan_wide_sweep});
    entries.push_back({{"depthwise/flat_sweep"}, flat_sweep_cost, plan_flat_sweep});
  }
  return entries;
});

}  // namespace

DepthwisePlan::DepthwisePlan(const Depthwise& given, const Epilogue& epilogue)
    : depthwise(given), columns(given.x.outputs), channels(given.channels) {
  depthwise.parts = count_parts(given.weights, {-128, 127});
  const Entry& entry = *kKernels.select([&](const Entry& each) { return each.cost(depthwise, epilogue); });
  id = &entry.id;
  entry.plan(*this);
}

void DepthwisePlan::run(const DepthwiseOperands& operands, const DepthwiseRegion& region) const {
  id->note_run();
  for (int channel = region.channels.begin; channel < region.channels.end; channel += channels) {
    for (int column = region.columns.begin; column < region.columns.end; column += columns) {
      kernel(depthwise, operands,
             {region.rows,
              {column, std::min(column + columns, region.columns.end)},
              {channel, std::min(channel + channels, region.channels.end)}});
    }
  }
}

}  // namespace fastlite::compute
