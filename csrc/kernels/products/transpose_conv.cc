#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/support/checks.h"
#include "kernels/support/elements.h"
#include "kernels/support/product_kernel.h"
#include "kernels/support/weight_checks.h"

namespace fastlite::kernels {
namespace {

void expect_operands(const WeightedTensors& tensors) {
  expect_rank(tensors.input, 4, "the input");
  expect_rank(tensors.weights, 4, "the filter");
  expect_same_type(tensors.input, tensors.output);
  expect_weighted(tensors, 0);
  FL_CHECK(tensors.input.shape[3] == tensors.weights.shape[3], "the input has ", tensors.input.shape[3],
           " channels, but the filter expects ", tensors.weights.shape[3]);
}

// The padding is that of a convolution from the outputs to the inputs. What is left over ends up in `after`, which is
// negative where the last outputs get only the bias.
Window transposed_window(int inputs, int outputs, int size, int64_t stride, bool same_padding) {
  Window window = slide(same_padding ? outputs : size, size, stride, 1, same_padding);
  const int64_t after = (inputs - 1) * stride + size - window.before - outputs;
  FL_CHECK(after <= std::numeric_limits<int32_t>::max(), inputs, " inputs cannot spread with stride ", stride);
  window.after = static_cast<int>(after);
  return window;
}

// An output shape that the file stores is for the input's stored shape, so it follows a resize of the input.
void follow_resize(const Node& node, bool same_padding, Shape& output) {
  const Shape& input = node.input(2).shape;
  const Shape& stored = node.input(2).source->shape;
  if (stored.rank() != 4) return;
  if (output[0] == stored[0]) output.set(0, input[0]);
  for (const int axis : {1, 2}) {
    const int size = node.input(1).shape[axis];
    const int64_t stride = node.options().integer(axis == 1 ? "stride_h" : "stride_w");
    if (input[axis] == stored[axis] || (!same_padding && output[axis] < size)) continue;
    if (slide(output[axis], size, stride, 1, same_padding).outputs != stored[axis]) continue;
    output.set(axis, std::max<int64_t>(output[axis] + (input[axis] - stored[axis]) * stride, 0));
  }
}

class TransposeConv final : public ProductKernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(3, 4, 1);
    const Shape& filter = node.input(1).shape;
    const Shape& input = node.input(2).shape;
    expect_operands({node.input(2), node.input(1), node.optional_input(3), node.output()});
    expect_indices(node.input(0), 4, "the output shape");
    if (!node.require_values({0})) return;
    Shape output = shape_from(node.input(0), "the output shape");
    const model::Options& options = node.options();
    const bool same = options.enumerator("padding") == "SAME";
    if (node.input(0).source->constant) follow_resize(node, same, output);
    FL_CHECK(output[0] == input[0], "the output shape is ", output, ", but axis 0 of the input is ", input[0]);
    FL_CHECK(output[3] == filter[0], "the output shape is ", output, ", but axis 3 must be the filter's ", filter[0],
             " output channels");

    conv_ = {transposed_window(input[1], output[1], filter[1], options.integer("stride_h"), same),
             transposed_window(input[2], output[2], filter[2], options.integer("stride_w"), same), fused_clamp(node)};
    node.output().shape = output;
  }

 private:
  ir::Op form(const Node& node) const override { return make_op(node, conv_, {2, 1, bias_input(node, 3)}); }

  ir::TransposeConv conv_;
};

// MediaPipe's operator. Its options are three int32s: the padding (1 for SAME), and the strides along x and y.
class TransposeConvWithBias final : public ProductKernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(3, 1);
    const Shape& input = node.input(0).shape;
    const Shape& filter = node.input(1).shape;
    expect_operands({node.input(0), node.input(1), &node.input(2), node.output()});
    std::array<int32_t, 3> options{};
    const std::span<const uint8_t> stored = node.source().custom_options;
    FL_CHECK(stored.size() >= sizeof(options), "the options have ", stored.size(), " bytes; expected ",
             sizeof(options));
    std::memcpy(options.data(), stored.data(), sizeof(options));
    const auto [padding, stride_x, stride_y] = options;

    Shape output{input[0], 0, 0, filter[0]};
    const auto spread = [&, same = padding == 1](int axis, int stride) {
      const Window window = slide(same ? input[axis] : filter[axis], filter[axis], stride, 1, same);
      output.set(axis, int64_t{stride} * (input[axis] - 1) + window.size - window.before - window.after);
      return window;
    };
    conv_ = {spread(1, stride_y), spread(2, stride_x), {}};
    node.output().shape = output;
  }

 private:
  ir::Op form(const Node& node) const override { return make_op(node, conv_, {0, 1, bias_input(node, 2)}); }

  ir::TransposeConv conv_;
};

const bool kRegistered =
    register_kernel<TransposeConv>("TRANSPOSE_CONV", {.types = "float32 hybrid int8 uint8 int16"}) &&
    register_kernel<TransposeConvWithBias>("Convolution2DTransposeBias", {.types = "float32", .custom = true});

}  // namespace
}  // namespace fastlite::kernels
