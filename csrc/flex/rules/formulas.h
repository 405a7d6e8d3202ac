#pragma once

#include "flex/expansion.h"

// What several families of rules share.
namespace fastlite::flex {

inline constexpr double kSeluScale = 1.0507009873554805;
inline constexpr double kSeluAlpha = 1.6732632423543772;

// The numbers of a tensor's elements, in its shape. Moving them as an operator moves data tells where each element
// goes.
inline Value numbered(Value sizes) {
  return reshape(range(sizes.owner->scalar(0), product_of(cast(sizes, DType::kInt32))), sizes);
}

// The slice that a node's inputs 1 to 3 and its masks describe.
inline Value strided_slice(Expansion& node, Value x) {
  Options masks;
  for (const char* mask : {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}) {
    masks.push_back({mask, node.attributes().integer(mask, 0)});
  }
  return node.op("STRIDED_SLICE", {x, node.input(1), node.input(2), node.input(3)}, masks);
}

inline auto of_one(Value (*formula)(Value)) {
  return [formula](Expansion& node) {
    node.expect_inputs(1);
    node.give({formula(node.input(0))});
  };
}

inline auto of_two(Value (*formula)(Value, Value)) {
  return [formula](Expansion& node) {
    node.expect_inputs(2);
    node.give({formula(node.input(0), node.input(1))});
  };
}

}  // namespace fastlite::flex
