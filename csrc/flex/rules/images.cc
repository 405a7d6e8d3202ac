// Convolutions, pools and resizing, with their gradients.

#include <algorithm>
#include <limits>
#include <numeric>

#include "flex/expansion.h"
#include "flex/rule.h"
#include "flex/rules/formulas.h"
#include "flex/windows.h"

namespace fastlite::flex {
namespace {

// A node whose images are given to operators that have the channels last.
struct Layer : WindowAttributes {
  Layer(Expansion& node, int axes, std::string_view sizes = {})
      : WindowAttributes(node.attributes(), axes, sizes), node(node) {}

  // The node's axes, in the order that has the channels last.
  std::vector<int64_t> order() const {
    std::vector<int64_t> order(axes + 2);
    std::iota(order.begin(), order.end(), 0);
    if (channels_first) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    return order;
  }
  Value image(size_t input) const { return transpose(widened(node.input(input)), order()); }
  Value image_sizes(size_t input) const {
    const Value given = cast(node.input(input), DType::kInt32);
    return channels_first ? node.op("GATHER", {given, node.vector(order())}) : given;
  }
  // As the first output, with the node's own order of axes and type.
  void give(Value image) const {
    std::vector<int64_t> inverse(axes + 2);
    for (int axis = 0; axis < axes + 2; ++axis) inverse[order()[axis]] = axis;
    node.give({cast(transpose(image, inverse), node.output().type())});
  }

  // Explicit padding is an operator of its own.
  Value padded(Value image, double filler = 0) const {
    if (!pads_explicitly()) return image;
    std::vector<int64_t> all = paddings;
    all.insert(all.begin(), 2, 0);
    all.insert(all.end(), 2, 0);
    if (filler == 0) return node.op("PAD", {image, node.vector(all, 2)});
    return node.op("PADV2", {image, node.vector(all, 2), like(image, filler)});
  }

  model::Option padding() const { return {"padding", std::string_view(same_padding ? "SAME" : "VALID")}; }
  Options stride_options() const {
    Options options{padding(), {"stride_h", strides[axes - 2]}, {"stride_w", strides[axes - 1]}};
    if (axes == 3) options.push_back({"stride_d", strides[0]});
    return options;
  }
  Options convolution_options() const {
    Options options = stride_options();
    options.insert(options.end(),
                   {{"dilation_h_factor", dilations[axes - 2]}, {"dilation_w_factor", dilations[axes - 1]}});
    if (axes == 3) options.push_back({"dilation_d_factor", dilations[0]});
    return options;
  }

  Expansion& node;
};

void convolve_2d(Expansion& node) {
  const Layer layer(node, 2);
  const Value filter = transpose(widened(node.input(1)), {3, 0, 1, 2});
  layer.give(node.op("CONV_2D", {layer.padded(layer.image(0)), filter}, layer.convolution_options()));
}

void convolve_3d(Expansion& node) {
  const Layer layer(node, 3);
  layer.give(node.op("CONV_3D", {layer.padded(layer.image(0)), widened(node.input(1))}, layer.convolution_options()));
}

Value depthwise_filter(Value filter) {
  Expansion& node = *filter.owner;
  return reshape(filter, join({node.vector({1}), sizes_of(filter, {0, 1}), node.vector({-1})}));
}

void convolve_depthwise(Expansion& node) {
  const Layer layer(node, 2);
  const Values operands{layer.padded(layer.image(0)), depthwise_filter(widened(node.input(1)))};
  layer.give(node.op("DEPTHWISE_CONV_2D", operands, layer.convolution_options()));
}

// With zeros between the elements of two neighbouring axes, from `first` on.
Value spread(Value x, int first, const std::vector<int64_t>& steps) {
  if (steps[0] == 1 && steps[1] == 1) return x;
  std::vector<int64_t> all(4, 1);
  std::ranges::copy(steps, all.begin() + first);
  return x.owner->op("DILATE", {x, x.owner->vector(all), like(x, 0)});
}

void convolution_input_gradient(Expansion& node) {
  const Layer layer(node, 2);
  const Value filter = transpose(spread(widened(node.input(1)), 0, layer.dilations), {2, 0, 1, 3});
  const Value gradient = layer.image(2);
  const Value sizes = layer.image_sizes(0);
  const auto transposed = [&](Value to) {
    return node.op(gradient.type(), "TRANSPOSE_CONV", {to, filter, gradient}, layer.stride_options());
  };
  if (!layer.pads_explicitly()) return layer.give(transposed(sizes));
  const std::vector<int64_t>& pad = layer.paddings;
  const Value whole = transposed(sizes + node.vector({0, pad[0] + pad[1], pad[2] + pad[3], 0}));
  layer.give(node.op("SLICE", {whole, node.vector({0, pad[0], pad[2], 0}), sizes}));
}

void convolution_3d_input_gradient(Expansion& node) {
  const Layer layer(node, 3);
  Attributes::require(!layer.pads_explicitly(), "padding");
  const Values operands{layer.image_sizes(0), widened(node.input(1)), layer.image(2)};
  layer.give(node.op(operands[2].type(), "CONV_3D_TRANSPOSE", operands, layer.convolution_options()));
}

// The depthwise convolution of the gradient, spread to the input's pitch, with the filter turned around.
void depthwise_input_gradient(Expansion& node) {
  const Layer layer(node, 2);
  const Value filter = widened(node.input(1));
  const Value gradient = spread(layer.image(2), 1, layer.strides);
  const Value sizes = layer.image_sizes(0);
  const Value inputs = node.op("GATHER", {sizes, node.vector({1, 2})});
  const Value outputs = sizes_of(gradient, {1, 2});
  const Value reach = (sizes_of(filter, {0, 1}) - 1) * node.vector(layer.dilations);
  Value before =
      node.vector({layer.pads_explicitly() ? layer.paddings[0] : 0, layer.pads_explicitly() ? layer.paddings[2] : 0});
  if (layer.same_padding) before = apply("RELU", outputs + reach - inputs) / node.scalar(2);

  // A margin is negative where the forward padding is wider than the window needs.
  const Value margins = node.op("PACK", {reach - before, inputs + before - outputs},
                                {{"values_count", int64_t{2}}, {"axis", int64_t{1}}});
  const Value none = node.vector({0, 0}, 2);
  Value padded = node.op("PAD", {gradient, join({none, apply("RELU", margins), none})});
  if (layer.pads_explicitly()) {
    const Value zero = node.vector({0});
    const Value all = node.vector({-1});
    padded =
        node.op("SLICE", {padded, join({zero, apply("RELU", before - reach), zero}), join({all, inputs + reach, all})});
  }
  const Value turned = depthwise_filter(node.op("REVERSE_V2", {filter, node.vector({0, 1})}));
  const Value spread_out = node.op("DEPTHWISE_CONV_2D", {padded, turned},
                                   {{"padding", std::string_view("VALID")},
                                    {"stride_h", int64_t{1}},
                                    {"stride_w", int64_t{1}},
                                    {"dilation_h_factor", layer.dilations[0]},
                                    {"dilation_w_factor", layer.dilations[1]}});
  const std::optional<Sizes> declared = declared_sizes(node.tensor(node.input(1)));
  if (declared && declared->size() == 4 && declared->back() == 1) return layer.give(reshape(spread_out, sizes));
  layer.give(sum(reshape(spread_out, join({sizes, sizes_of(filter, {3})})), node.scalar(4)));
}

template <int kAxes>
void filter_gradient(Expansion& node) {
  const Layer layer(node, kAxes);
  const Value gradient =
      node.kernel(DType::kFloat32, node.source().name, {layer.image(0), node.input(1), layer.image(2)});
  node.give({cast(gradient, node.output().type())});
}

Value pool(const Layer& layer, std::string_view builtin, Value image, int y, int x) {
  const auto size = [&](int axis) { return axis < 0 ? 1 : layer.sizes[axis]; };
  const auto stride = [&](int axis) { return axis < 0 ? 1 : layer.strides[axis]; };
  return layer.node.op(builtin, {image},
                       {layer.padding(),
                        {"filter_height", size(y)},
                        {"filter_width", size(x)},
                        {"stride_h", stride(y)},
                        {"stride_w", stride(x)}});
}

// A maximum or an average over a box is one over its planes, and then one over its depth.
template <int kAxes, bool kMaximum>
void pool_windows(Expansion& node) {
  constexpr std::string_view kBuiltin = kMaximum ? "MAX_POOL_2D" : "AVERAGE_POOL_2D";
  const Layer layer(node, kAxes, "ksize");
  Attributes::require(kMaximum || !layer.pads_explicitly(), "padding");
  Attributes::require(std::ranges::count(layer.dilations, 1) == kAxes, "dilations");
  Value image = layer.image(0);
  if (is_8bit(image.type()) || image.type() == DType::kInt16) image = cast(image, DType::kFloat32);
  image = layer.padded(image, -std::numeric_limits<double>::infinity());
  if (kAxes == 2) return layer.give(pool(layer, kBuiltin, image, 0, 1));
  const Value stack = reshape(image, join({sizes_of(image, {0}) * sizes_of(image, {1}), sizes_of(image, {2, 3, 4})}));
  const Value planes = pool(layer, kBuiltin, stack, 1, 2);
  const Value area = sizes_of(planes, {1}) * sizes_of(planes, {2});
  const Value boxes =
      pool(layer, kBuiltin, reshape(planes, join({sizes_of(image, {0, 1}), area, sizes_of(image, {4})})), 0, -1);
  layer.give(reshape(boxes, join({sizes_of(boxes, {0, 1}), sizes_of(planes, {1, 2, 3})})));
}

void pool_with_argmax(Expansion& node) {
  const Layer layer(node, 2, "ksize");
  Attributes::require(!layer.channels_first, "data_format");
  node.attributes().boolean("include_batch_in_index");
  Value image = layer.image(0);
  if (element_bits(image.type()) <= 16) image = cast(image, DType::kFloat32);
  const Value maxima = node.temporary(DType::kFloat32);
  node.add_kernel(node.source().name, {image}, {maxima, node.output(1)});
  layer.give(maxima);
}

template <int kAxes>
void maximum_gradient(Expansion& node) {
  const Layer layer(node, kAxes, "ksize");
  layer.give(node.kernel(DType::kFloat32, node.source().name, {layer.image(0), layer.image(2)}));
}

template <int kAxes>
void average_gradient(Expansion& node) {
  const Layer layer(node, kAxes, "ksize");
  layer.give(node.kernel(DType::kFloat32, node.source().name, {layer.image_sizes(0), layer.image(1)}));
}

void argmax_gradient(Expansion& node) {
  const Layer layer(node, 2, "ksize");
  Value places = cast(node.input(2), DType::kInt32);
  if (!node.attributes().boolean("include_batch_in_index")) {
    const Value starts =
        range(node.scalar(0), size_of(node.input(0), 0)) * product_of(sizes_of(node.input(0), {1, 2, 3}));
    places = places + reshape(starts, node.vector({-1, 1, 1, 1}));
  }
  layer.give(sum_by_place(layer.image(1), places, shape_of(node.input(0))));
}

void extract_patches(Expansion& node) {
  const WindowAttributes window(node.attributes(), 2, "ksizes", "rates");
  Attributes::require(!window.channels_first, "data_format");
  own_kernel(node);
}

// Resizing is linear along each axis, so resizing an identity matrix gives its matrix, and the gradient is two products
// with the transposes.
Value resize_gradient(Expansion& node, std::string_view builtin, Value inputs) {
  const Value one = node.vector({1});
  const auto along = [&](int axis, Value rows) {
    const Value size = node.op("GATHER", {inputs, node.scalar(axis - 1)});
    const Value resized = sizes_of(node.input(0), {axis});
    const Value identity = one_hot(range(node.scalar(0), size), size, rows.type());
    const Value column = reshape(identity, join({one, as_vector(size), one, as_vector(size)}));
    const Value matrix = reshape(node.op(builtin, {column, join({resized, one})}, resize_options(node)),
                                 join({resized, as_vector(size)}));
    return node.op("BATCH_MATMUL", {transpose(matrix, {1, 0}), rows});
  };
  const Value gradient = widened(node.input(0));
  const Value row = sizes_of(gradient, {2}) * sizes_of(gradient, {3});
  const Value shorter = along(1, reshape(gradient, join({sizes_of(gradient, {0, 1}), row})));
  return cast(along(2, reshape(shorter, join({sizes_of(shorter, {0, 1}), sizes_of(gradient, {2, 3})}))),
              node.output().type());
}

void crop_and_resize(Expansion& node) {
  node.attributes().choice("method", {"bilinear", "nearest"});
  node.attributes().real("extrapolation_value", 0);
  Values operands = node.inputs(1);
  operands.insert(operands.begin(), cast(node.input(0), DType::kFloat32));
  node.add_kernel(node.source().name, operands, node.outputs());
}

const bool kRegistered =
    add_rules("Builtin twins", {{"AvgPool", pool_windows<2, false>},
                                {"Conv2D", convolve_2d},
                                {"Conv3D", convolve_3d},
                                {"DepthwiseConv2dNative", convolve_depthwise},
                                {"MaxPool", pool_windows<2, true>}}) &&
    add_rules("Images", {{"AvgPool3D", pool_windows<3, false>},
                         {"CombinedNonMaxSuppression", own_kernel_with({"pad_per_class", "clip_boxes"})},
                         {"CropAndResize", crop_and_resize},
                         {"ExtractImagePatches", extract_patches},
                         {"MaxPool3D", pool_windows<3, true>},
                         {"MaxPoolWithArgmax", pool_with_argmax}}) &&
    add_rules("Gradients", {{"AvgPool3DGrad", average_gradient<3>},
                            {"AvgPoolGrad", average_gradient<2>},
                            {"Conv2DBackpropFilter", filter_gradient<2>},
                            {"Conv2DBackpropInput", convolution_input_gradient},
                            {"Conv3DBackpropFilterV2", filter_gradient<3>},
                            {"Conv3DBackpropInputV2", convolution_3d_input_gradient},
                            {"DepthwiseConv2dNativeBackpropFilter", filter_gradient<2>},
                            {"DepthwiseConv2dNativeBackpropInput", depthwise_input_gradient},
                            {"MaxPool3DGrad", maximum_gradient<3>},
                            {"MaxPoolGrad", maximum_gradient<2>},
                            {"MaxPoolGradWithArgmax", argmax_gradient},
                            {"ResizeBilinearGrad",
                             [](Expansion& node) {
                               node.give({resize_gradient(node, "RESIZE_BILINEAR", sizes_of(node.input(1), {1, 2}))});
                             }},
                            {"ResizeNearestNeighborGrad", [](Expansion& node) {
                               node.give({resize_gradient(node, "RESIZE_NEAREST_NEIGHBOR", node.input(1))});
                             }}});

}  // namespace
}  // namespace fastlite::flex
