#include "compute/depthwise.h"

#include <algorithm>

#include "base/buffer.h"
#include "base/shape.h"
#include "compute/cpu.h"

namespace fastlite::compute {

DepthwiseBlocking depthwise_blocking(const Depthwise& depthwise) {
  constexpr int kWidestWholePixel = 192;
  constexpr int kSliceChannels = 128;
  const Sliding& x = depthwise.x;
  const bool bytes = depthwise.input == Depthwise::Input::kBytes;
  const int channels = depthwise.channels <= kWidestWholePixel ? depthwise.channels : kSliceChannels;
  const int64_t lines = bytes ? QuadLayout(depthwise.y.size).count : depthwise.y.size;

  const int64_t fitting = static_cast<int64_t>(cpu().l1_bytes / 2) / (lines * channels * 4);
  const int64_t unit = int64_t{kDepthwiseTile} * x.dilation;
  const int64_t most = std::max((fitting - x.extent()) / x.stride / unit, int64_t{1}) * unit;
  // A last piece of less than a tile joins the others.
  const int64_t pieces = std::max<int64_t>(divide_up(x.outputs - unit + 1, most), 1);
  const auto columns =
      static_cast<int>(std::min<int64_t>(round_up(divide_up<int64_t>(x.outputs, pieces), unit), x.outputs));

  // Whole vectors of bytes are interleaved, and they may reach past the end of a line.
  const size_t line = (x.reach({0, columns}).size() * round_up<size_t>(channels, kAlignment) + kAlignment) * 4;
  return {columns, channels, bytes ? lines * line : 0};
}

}  // namespace fastlite::compute
