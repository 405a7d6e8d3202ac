#include "compute/depthwise/depthwise.h"

#define HWY_TARGET_INCLUDE "compute/depthwise/int16.cc"
#include "compute/simd/foreach_target.h"

#include "compute/depthwise/depthwise-inl.h"
#include "compute/simd/dot-inl.h"

FL_SIMD_BEGIN
namespace {

// Products of an int16 and an int8 that a 32-bit sum always holds.
constexpr int kProductsPerSum = 511;

struct Int16Product {
  // Zeros in the upper half leave one product in each pair.
  static HWY_INLINE I32 load(const int16_t* input) {
    return hn::PromoteTo(kI32, hn::BitCast(Narrow<uint16_t>(), hn::LoadU(Narrow<int16_t>(), input)));
  }
  static HWY_INLINE I32 add(I32 sum, I32 value, I32 weight) { return PortableDot::pairs(sum, value, weight); }
};

// Adds the narrow sums to the wide ones, and clears them.
HWY_INLINE void carry(I32 (&narrow)[kDepthwiseTile][1], int64_t (&wide)[kDepthwiseTile][kLanes]) {
  const hn::ScalableTag<int64_t> tag;
  FL_UNROLL for (int pixel = 0; pixel < kDepthwiseTile; ++pixel) {
    int64_t* upper = wide[pixel] + kLanes / 2;
    hn::Store(hn::Load(tag, wide[pixel]) + hn::PromoteLowerTo(tag, narrow[pixel][0]), tag, wide[pixel]);
    hn::Store(hn::Load(tag, upper) + hn::PromoteUpperTo(tag, narrow[pixel][0]), tag, upper);
    narrow[pixel][0] = hn::Zero(kI32);
  }
}

void convolve_tile(const Depthwise& depthwise, const DepthwiseOperands& operands, int row, Span columns,
                   Span channels) {
  const Sliding& y = depthwise.y;
  const Sliding& x = depthwise.x;
  const std::byte* block = operands.weights + channels.begin / kLanes * block_vectors(depthwise) * kVectorBytes;
  HWY_ALIGN int64_t wide[kDepthwiseTile][kLanes];
  for (auto& pixel : wide) hwy::CopyBytes<sizeof(pixel)>(block, pixel);
  I32 sums[kDepthwiseTile][1];
  FL_UNROLL for (auto& pixel : sums) pixel[0] = hn::Zero(kI32);

  const Span inside = rows_inside(y, row);
  int products = 0;
  for (ptrdiff_t k = 0; k < x.size; ++k) {
    const int first = x.first(columns.begin) + k * x.dilation;
    const uint32_t exist = existing({0, x.inputs}, first, x.stride, columns.size());
    for (ptrdiff_t line = inside.begin; line < inside.end; ++line) {
      const ptrdiff_t pixel = (y.first(row) + line * y.dilation) * x.inputs + first;
      const auto* input =
          reinterpret_cast<const int16_t*>(operands.input) + pixel * depthwise.channels + channels.begin;
      const std::byte* weights = block + (kInt16BlockHeader + line * x.size + k) * kVectorBytes;
      add_line<TileShape<1, 1>, false, Int16Product>(sums, input, ptrdiff_t{x.stride} * depthwise.channels, weights,
                                                     exist);
      if (++products == kProductsPerSum) {
        carry(sums, wide);
        products = 0;
      }
    }
  }
  carry(sums, wide);
  compute::finish_wide_block(*operands.epilogue, {wide, kLanes, columns.size(), channels.begin, channels.size()},
                             operands.to.from_pixel(ptrdiff_t{row} * x.outputs + columns.begin));
}

}  // namespace

void convolve_int16(const Depthwise& depthwise, const DepthwiseOperands& operands, const DepthwiseRegion& region) {
  for (int row = region.rows.begin; row < region.rows.end; ++row) {
    for (int column = region.columns.begin; column < region.columns.end; column += kDepthwiseTile) {
      for (int channel = region.channels.begin; channel < region.channels.end; channel += kLanes) {
        convolve_tile(depthwise, operands, row, {column, std::min(column + kDepthwiseTile, region.columns.end)},
                      {channel, std::min(channel + kLanes, region.channels.end)});
      }
    }
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

DepthwiseKernel int16_tiles_kernel(const Depthwise& /*depthwise*/) { return FL_DISPATCH(convolve_int16); }

}  // namespace fastlite::compute
#endif
