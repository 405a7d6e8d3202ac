#include "compute/depthwise/depthwise.h"

#define HWY_TARGET_INCLUDE "compute/depthwise/float.cc"
#include "compute/simd/foreach_target.h"

#include "compute/depthwise/depthwise-inl.h"
#include "compute/simd/barrier-inl.h"

FL_SIMD_BEGIN
namespace {

struct FloatProduct {
  const Epilogue& epilogue;

  static HWY_INLINE int parts(const float* /*block*/) { return 1; }
  static HWY_INLINE F32 load(const float* input) { return in_register(hn::LoadU(kF32, input)); }
  static HWY_INLINE F32 add(F32 sum, F32 value, F32 weight) { return hn::MulAdd(value, weight, sum); }

  HWY_INLINE void finish(F32 (&sums)[kDepthwiseTile][1], int pixels, int channel, int channels,
                         const Destination& to) const {
    finish_in_registers(epilogue, sums, channel, channels, to, pixels);
  }
};

template <typename Shape>
void convolve(const Depthwise& depthwise, const DepthwiseOperands& operands, const DepthwiseRegion& region) {
  const Sliding& y = depthwise.y;
  const Sliding& x = depthwise.x;
  const ptrdiff_t input_row = ptrdiff_t{x.inputs} * depthwise.channels;
  const float* input = reinterpret_cast<const float*>(operands.input) + region.channels.begin;
  const float* blocks =
      reinterpret_cast<const float*>(operands.weights) + region.channels.begin * block_vectors(depthwise);
  for (int row = region.rows.begin; row < region.rows.end; ++row) {
    const Span inside = rows_inside(y, row);
    const Lines<float> lines{.first = input + (y.first(row) + inside.begin * y.dilation) * input_row,
                             .step = y.dilation * input_row,
                             .count = inside.size(),
                             .pitch = depthwise.channels,
                             .columns = {0, x.inputs},
                             .blocks = blocks,
                             .block_size = block_vectors(depthwise) * kLanes,
                             .first_weights = (kFloatBlockHeader + ptrdiff_t{inside.begin} * x.size) * kVectorBytes};
    filter_row<Shape>(FloatProduct{*operands.epilogue}, x, lines, region.columns, region.channels,
                      operands.to.from_pixel(ptrdiff_t{row} * x.outputs));
  }
}

}  // namespace

DepthwiseKernel float_tiles_kernel(const Depthwise& depthwise) {
  return choose_tile_shape(depthwise.x, [](auto shape) -> DepthwiseKernel { return convolve<decltype(shape)>; });
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

DepthwiseKernel float_tiles_kernel(const Depthwise& depthwise) { return FL_DISPATCH(float_tiles_kernel)(depthwise); }

}  // namespace fastlite::compute
#endif
