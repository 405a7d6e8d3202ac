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

// The gradient of an operator that only moves elements: the sums of those that came from each place.
inline Value sum_by_place(Value gradient, Value places, Value sizes) {
  const Values operands{widened(gradient), places, product_of(cast(sizes, DType::kInt32))};
  return cast(reshape(sizes.owner->op("UNSORTED_SEGMENT_SUM", operands), sizes), gradient.type());
}

// Along a new last axis.
inline Value one_hot(Value indices, Value depth, DType type) {
  Expansion& node = *indices.owner;
  return node.op(type, "ONE_HOT", {indices, depth, node.scalar(1, type), node.scalar(0, type)},
                 {{"axis", int64_t{-1}}});
}

inline Options resize_options(Expansion& node) {
  return {{"align_corners", int64_t{node.attributes().boolean("align_corners")}},
          {"half_pixel_centers", int64_t{node.attributes().boolean("half_pixel_centers")}}};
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
