#include "compute/depthwise/depthwise.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/buffer.h"
#include "base/shape.h"
#include "compute/simd/cpu.h"

namespace fastlite::compute {
namespace {

// For rows that are better taken as runs of bytes than as pixels: the bytes after which channels and vectors both
// repeat.
int flat_period(const Depthwise& depthwise) {
  const int channels = depthwise.channels;
  const int vector = cpu().vector_bytes;
  const Sliding& y = depthwise.y;
  if (channels >= vector || depthwise.x.stride > 1 || y.stride > 1 || y.dilation > 1 || y.outputs < 8) {
    return 0;
  }
  const int period = std::lcm(channels, vector);
  return period <= kLongestPeriod && int64_t{depthwise.x.outputs} * channels >= 2 * period ? period : 0;
}

// If there is one, the layout of the weights is set to suit it.
DepthwiseKernel sweep_kernel(Depthwise& depthwise, const Epilogue& epilogue) {
  const Sliding& x = depthwise.x;
  if (depthwise.y.size != x.size || (x.size != 3 && x.size != 5) || x.stride > 2 || (x.stride == 2 && x.dilation > 1))
    return nullptr;
  if (depthwise.input == Depthwise::Input::kFloat) return float_sweep_kernel(depthwise, epilogue);
  if (depthwise.input != Depthwise::Input::kBytes || x.size != 3) return nullptr;
  Depthwise swept = depthwise;
  swept.swept = true;
  swept.period = flat_period(depthwise);
  const DepthwiseKernel kernel = byte_sweep_kernel(swept, epilogue);
  if (kernel != nullptr) depthwise = swept;
  return kernel;
}

}  // namespace

DepthwisePlan::DepthwisePlan(const Depthwise& given, const Epilogue& epilogue) : depthwise(given) {
  constexpr int kWidestWholePixel = 192;
  constexpr int kSliceChannels = 128;
  const Sliding& x = depthwise.x;
  const bool bytes = depthwise.input == Depthwise::Input::kBytes;
  kernel = sweep_kernel(depthwise, epilogue);
  if (kernel != nullptr) {
    columns = x.outputs;
    channels = depthwise.channels;
    const int last_channels = (channels - 1) % cpu().vector_bytes + 1;
    row_multiple = bytes ? std::min(static_cast<int>(std::bit_floor<unsigned>(cpu().vector_bytes / last_channels)), 4)
                         : 2 * depthwise.y.dilation;
    if (depthwise.period != 0) row_multiple = 1;
    scratch_bytes =
        round_up(static_cast<size_t>(x.inputs) * channels * (bytes ? 1 : sizeof(float)), kAlignment) + 2 * kAlignment;
    return;
  }
  kernel = bytes                                         ? byte_depthwise_kernel(depthwise)
           : depthwise.input == Depthwise::Input::kFloat ? float_depthwise_kernel(depthwise)
                                                         : int16_depthwise_kernel();
  if (bytes && depthwise.y.stride == 1) row_multiple = 2 * depthwise.y.dilation;
  channels = depthwise.channels <= kWidestWholePixel ? depthwise.channels : kSliceChannels;
  const int64_t lines = bytes ? QuadLayout(depthwise.y.size).count : depthwise.y.size;

  const int64_t fitting = static_cast<int64_t>(cpu().l1_bytes / 2) / (lines * channels * 4);
  const int64_t unit = int64_t{kDepthwiseTile} * x.dilation;
  const int64_t most = std::max((fitting - x.extent()) / x.stride / unit, int64_t{1}) * unit;
  // A last piece of less than a tile joins the others.
  const int64_t pieces = std::max<int64_t>(divide_up(x.outputs - unit + 1, most), 1);
  columns = static_cast<int>(std::min<int64_t>(round_up(divide_up<int64_t>(x.outputs, pieces), unit), x.outputs));

  // Whole vectors of bytes are interleaved, and they may reach past the end of a line.
  const size_t line = (x.reach({0, columns}).size() * round_up<size_t>(channels, kAlignment) + kAlignment) * 4;
  scratch_bytes = bytes ? lines * line : 0;
}

void DepthwisePlan::run(const DepthwiseOperands& operands, const DepthwiseRegion& region) const {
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
