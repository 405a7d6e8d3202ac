#pragma once

#include <optional>
#include <vector>

#include "rewrite/graph.h"

// Questions that many passes ask. A stage may be null.
namespace fastlite::rewrite {

// As `Stage::as`.
template <typename Kind>
const Kind* as(const Stage* stage) {
  return stage != nullptr ? stage->as<Kind>() : nullptr;
}
// Whether it is one of those operators and nothing more.
template <typename... Kinds>
bool is(const Stage* stage) {
  return ((as<Kinds>(stage) != nullptr) || ...);
}
bool is(const Stage* stage, ir::Unary::Kind kind);
// With no fused clamp.
bool is(const Stage* stage, ir::Binary::Kind kind);
// Whether it is a convolution or a FullyConnected, with or without a fusion.
bool has_epilogue(const Stage& stage);
// The input of a two-input stage that is not `tensor`; `tensor` itself if it is both.
const Tensor& other_input(const Stage& stage, const Tensor& tensor);

// Whether the transpose leaves the elements of that shape where they are.
bool keeps_order(const ir::Transpose& transpose, const Shape& shape);

// A reduction's input shape with ones for the reduced axes.
Shape kept_shape(const Stage& reduction);

// The value of a float32 constant with one element.
std::optional<float> float_scalar(const Tensor& tensor);
// One value for each channel of `target`, from a float32 constant that broadcasts along all other axes.
std::optional<std::vector<float>> per_channel_floats(const Tensor& tensor, const Tensor& target);

// Whether it is an int32 constant with that value in every element.
bool is_all(const Tensor& tensor, int32_t value);
// Whether the stage adds one to an int32 counter.
bool increments(const Stage* stage, const Tensor& counter);
// The tensor before any reshape.
const Tensor& unshaped(const Graph& graph, const Tensor& tensor);
// The x of an int32 vector [x, rest, rest, ...], or null.
const Tensor* leading_scalar(const Graph& graph, const Tensor& vector, int32_t rest);

}  // namespace fastlite::rewrite
