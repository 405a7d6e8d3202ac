#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/operations.h"
#include "base/ranges.h"
#include "base/window.h"
#include "ir/tensor.h"

// The lowered operators. They are already checked, their shapes are known, and operands that only give shapes, axes or
// paddings have become attributes. Types and quantization are the tensors' own. Images are NHWC. A `clamp`
// is a fused activation, in real values.
namespace fastlite::ir {

using PerAxis = std::array<int32_t, kMaxRank>;

// The operators with weights take {input, weights, bias or null}. A float input with integer weights is "hybrid": the
// input is quantized for each batch entry (each row of a FullyConnected) at run time.

// Weights are [outputs, height, width, inputs / groups].
struct Conv {
  Window y, x;
  int groups = 1;
  FloatRange clamp;
};
// Weights are [1, height, width, inputs * multiplier].
struct DepthwiseConv {
  Window y, x;
  int multiplier = 1;
  FloatRange clamp;
};
// Weights are [outputs, height, width, inputs]. Input i adds to the outputs that the window lists for i.
struct TransposeConv {
  Window y, x;
  FloatRange clamp;
};
// Weights are [outputs, depth], and the input is read as rows of that depth.
struct FullyConnected {
  FloatRange clamp;
  bool asymmetric_inputs = false;  // hybrid only
};
// {a, b}, with leading axes broadcast.
struct BatchMatMul {
  bool transpose_a = false;
  bool transpose_b = false;
  bool asymmetric_inputs = false;  // hybrid only
};

// Padding takes no part in the maximum or the average.
struct Pool {
  enum class Kind : uint8_t { kAverage, kMax, kL2 } kind;
  Window y, x;
  FloatRange clamp;
};
struct Resize {
  enum class Kind : uint8_t { kBilinear, kNearest } kind;
  bool align_corners = false;
  bool half_pixel_centers = false;
};

struct Unary {
  using Kind = UnaryKind;
  Kind kind;
  FloatRange clamp{};  // kClamp
  float slope = 0;     // kLeakyRelu
};
// {a, b}, broadcast.
struct Binary {
  using Kind = BinaryKind;
  Kind kind;
  FloatRange clamp{};
  bool shifts_int16 = false;  // kAdd and kSub: operands whose scales are powers of two are each rounded first
};
// {condition, a, b}, broadcast.
struct Select {};
// The output's shape says whether the reduced axes are kept.
struct Reduce {
  using Kind = ReduceKind;
  Kind kind;
  uint32_t axes = 0;  // bit i is axis i
};
// Over the last axis.
struct Softmax {
  float beta = 1;
  bool log = false;
};
// {queries, keys, values, bias or null, mask or null}, as float32. For each row, the softmax of its logits over the
// positions weighs the values. A logit is `scale` times the dot product of the row's query and a key; then, if `cap` is
// not 0, `cap * tanh` of that; then plus the bias and the mask. A mask of booleans instead replaces logits by `fill`.
// Operands lie where the strides say, in elements, whatever their shapes.
struct Attention {
  enum Operand : uint8_t { kQueries, kKeys, kValues, kBias, kMask, kOutput, kOperands };
  struct Axis {
    int64_t size = 1;
    std::array<int64_t, kOperands> strides{};
  };
  // One of the two is 1. The other operands are contiguous within a row.
  struct Strides {
    int64_t position = 0;
    int64_t depth = 0;
  };
  std::vector<Axis> rows;  // there is one for each combination of indices
  int positions = 0;
  int depth = 0;
  int value_depth = 0;
  Strides keys, values;
  float scale = 1;
  float cap = 0;
  float fill = 0;
  bool true_hides = false;  // or else false does
};

// The same bytes under the output's shape.
struct Reshape {};
// Output axis i is input axis `permutation[i]`.
struct Transpose {
  PerAxis permutation{};
};
// Repeats the whole input along each axis, and along new leading ones, up to the output's shape.
struct Tile {};
// With `stacks`, the inputs lack the axis (PACK). Quantized inputs may differ from the output in scale.
struct Concat {
  int axis = 0;
  bool stacks = false;
};
// Into the outputs' sizes; with `unstacks` they lack the axis (UNPACK).
struct Split {
  int axis = 0;
  bool unstacks = false;
};
// `size` has the input's rank; the output holds those elements, but may add or drop axes of size 1.
struct Slice {
  PerAxis begin{};
  PerAxis stride{};
  Shape size;
};
// {input, scalar fill value or null for a real zero}.
struct Pad {
  enum class Kind : uint8_t { kConstant, kReflect, kSymmetric } kind;
  PerAxis before{};
  PerAxis after{};
};
// {values, indices}.
struct Gather {
  int axis = 0;
  int batch_dims = 0;
};
// {operand, update, start}: the operand, with the update written over it. `start` may leave out trailing zeros.
struct UpdateSlice {
  bool clamps = true;  // an update that would cross the operand's edge is moved inside; otherwise it is an error
};
struct DepthToSpace {
  int block = 1;
};
struct SpaceToDepth {
  int block = 1;
};
// For one or two spatial axes; the second is {1, 0, 0} where there is one.
struct SpatialBlocks {
  struct Axis {
    int block = 1;
    int before = 0;  // padding or cropping
    int after = 0;
    bool operator==(const Axis&) const = default;
  } y, x;
};
struct SpaceToBatch : SpatialBlocks {};
struct BatchToSpace : SpatialBlocks {};

using Attributes =
    std::variant<Conv, DepthwiseConv, TransposeConv, FullyConnected, BatchMatMul, Pool, Resize, Unary, Binary, Select,
                 Reduce, Softmax, Attention, Reshape, Transpose, Tile, Concat, Split, Slice, Pad, Gather, UpdateSlice,
                 DepthToSpace, SpaceToDepth, SpaceToBatch, BatchToSpace>;

struct Op {
  Attributes attributes;
  Tensors inputs;  // null where an optional one is absent
  Tensors outputs;

  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&attributes);
  }
  const Tensor& input(size_t i = 0) const { return *inputs[i]; }
  const Tensor& output(size_t i = 0) const { return *outputs[i]; }
};

// 0 for the operators that are not products with weights or matrices.
int64_t multiply_adds(const Op& op);

// A key for Constant::derived that covers the operator's kind, its tensors' types and quantization, and its constants'
// identities and shapes. It leaves out attributes and the other shapes, so packed weights outlive a resize.
Key weights_key(const Op& op);

}  // namespace fastlite::ir
