#pragma once

#include <string>

#include "delegates/xnnpack/program.h"

// For each lowered operator that XNNPACK has, `decline` says why it cannot take a node (or returns an empty string),
// and `emit` appends the node to a program. Their tensors are not empty, and are within XNNPACK's rank.
namespace fastlite::xnnpack {

// The reason for a variant that XNNPACK lacks, such as L2 pooling. The delegate words it with the operator's name.
inline constexpr const char* kNoOperator = "no such operator";

#define FL_XNNPACK_OPERATOR(Kind)                              \
  std::string decline(const ir::Kind& kind, const ir::Op& op); \
  void emit(const ir::Kind& kind, const ir::Op& op, Program& program)

// convolution.cc
FL_XNNPACK_OPERATOR(Conv);
FL_XNNPACK_OPERATOR(DepthwiseConv);
FL_XNNPACK_OPERATOR(TransposeConv);
// matrix.cc
FL_XNNPACK_OPERATOR(FullyConnected);
FL_XNNPACK_OPERATOR(BatchMatMul);
// image.cc
FL_XNNPACK_OPERATOR(Pool);
FL_XNNPACK_OPERATOR(Resize);
// elementwise.cc
FL_XNNPACK_OPERATOR(Unary);
FL_XNNPACK_OPERATOR(Binary);
// reduction.cc
FL_XNNPACK_OPERATOR(Reduce);
FL_XNNPACK_OPERATOR(Softmax);
// movement.cc
FL_XNNPACK_OPERATOR(Reshape);
FL_XNNPACK_OPERATOR(Transpose);
FL_XNNPACK_OPERATOR(Concat);
FL_XNNPACK_OPERATOR(Split);
FL_XNNPACK_OPERATOR(Slice);
FL_XNNPACK_OPERATOR(Pad);
FL_XNNPACK_OPERATOR(DepthToSpace);
FL_XNNPACK_OPERATOR(SpaceToDepth);

#undef FL_XNNPACK_OPERATOR

// Pieces that several operators are made of.

// Clamps a tensor where it lies, unless that would change nothing.
void emit_clamp(const ir::Tensor& tensor, const FloatRange& clamp, Program& program);
void emit_transpose(const ir::Tensor& tensor, const Dims& permutation, Place from, Place to, Program& program);

}  // namespace fastlite::xnnpack
