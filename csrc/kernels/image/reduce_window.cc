#include <algorithm>
#include <array>
#include <vector>

#include "kernels/support/checks.h"
#include "kernels/support/elements.h"
#include "kernels/support/region.h"
#include "kernels/support/spread.h"

namespace fastlite::kernels {
namespace {

using compute::Combine;

class WindowReduction : public Kernel {
 public:
  void prepare(Node& node) final {
    node.request_scratch(spread_.changes_nothing() ? 0 : byte_size(node.input().type, spread_.shape()));
  }

  void eval(Node& node) final {
    if (node.output().elements() == 0) return;
    const std::byte* source = node.input().data;
    if (!spread_.changes_nothing()) {
      spread_.run(source, node.input(1).data, node.scratch(), node.pool());
      source = node.scratch();
    }
    fill_with(node.input(1), node.output());
    accumulator_.run(source, node.output().data, loops_);
  }

 protected:
  struct RequestedWindow {
    int64_t size, stride, dilation;
  };
  using Windows = std::array<RequestedWindow, kMaxRank>;

  void plan(Node& node, Combine combine, const Spread::Axes& margins, const Windows& windows) {
    expect_same_type(node.input(), node.output());
    expect_one_value(node.input(1), node.output(), "the initial value");
    accumulator_ = compute::Accumulator(node.input().type, combine);
    spread_ = Spread(node.input(), margins);
    const Shape& source = spread_.shape();
    Shape shape;
    for (int axis = 0; axis < source.rank(); ++axis) {
      const auto [size, stride, dilation] = windows[axis];
      FL_CHECK(std::min({size, stride, dilation}) > 0 && std::max({size, stride, dilation}) <= INT32_MAX, "along axis ",
               axis, " the window has size ", size, ", stride ", stride, " and dilation ", dilation);
      const int64_t extent = (size - 1) * dilation + 1;
      shape.push_back(source[axis] < extent ? 0 : (source[axis] - extent) / stride + 1);
    }
    node.output().shape = shape;
    if (shape.elements() > 0) loops_ = nest_loops(source, shape, windows).merged(element_size(node.input().type));
  }

 private:
  // The window's loops go around the output's last two, which then stay in the cache, unless those are the shorter.
  static compute::CopyAxes nest_loops(const Shape& source, const Shape& output, const Windows& windows) {
    const compute::Strides from = compute::dense_strides(source);
    const compute::Strides to = compute::dense_strides(output);
    const int rank = source.rank();
    const bool long_windows = rank > 0 && windows[rank - 1].size > output.from_end(0);
    const int outer = long_windows ? rank : std::max(rank - 2, 0);
    compute::CopyAxes loops;
    const auto add_output_loop = [&](int axis) {
      if (output[axis] > 1) loops.push_back({output[axis], windows[axis].stride * from[axis], to[axis]});
    };
    for (int axis = 0; axis < outer; ++axis) add_output_loop(axis);
    for (int axis = 0; axis < rank; ++axis) {
      if (windows[axis].size > 1) loops.push_back({windows[axis].size, windows[axis].dilation * from[axis], 0});
    }
    for (int axis = outer; axis < rank; ++axis) add_output_loop(axis);
    return loops;
  }

  Spread spread_;
  compute::Accumulator accumulator_;
  compute::CopyAxes loops_;
};

class ReduceWindow final : public WindowReduction {
 public:
  void infer(Node& node) override {
    node.expect_counts(5, 1);
    const int rank = node.input().shape.rank();
    expect_indices(node.input(2), rank, "the window's shape");
    expect_indices(node.input(3), rank, "the list of strides");
    expect_indices(node.input(4), rank, "the list of dilations");
    if (!node.require_values({2, 3, 4})) return;
    Windows windows{};
    for (int i = 0; i < rank; ++i)
      windows[i] = {indices_of(node.input(2))[i], indices_of(node.input(3))[i], indices_of(node.input(4))[i]};
    const std::string_view function = node.options().enumerator("reduce_function");
    const std::optional<Combine> combine = combine_named(function);
    FL_CHECK(combine, "reduce_function is ", function);
    plan(node, *combine, {}, windows);
  }
};

class StablehloReduceWindow final : public WindowReduction {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    const int rank = node.input().shape.rank();
    const std::vector<int64_t> sizes = axis_options(node, "window_dimensions", rank, 1);
    const std::vector<int64_t> strides = axis_options(node, "window_strides", rank, 1);
    const std::vector<int64_t> dilations = axis_options(node, "window_dilations", rank, 1);
    const std::vector<int64_t> steps = axis_options(node, "base_dilations", rank, 1);
    const std::vector<int64_t> padding = axis_options(node, "padding", 2 * rank, 0);
    Spread::Axes margins;
    Windows windows{};
    for (int i = 0; i < rank; ++i) {
      margins[i] = {padding[2 * i], padding[2 * i + 1], steps[i]};
      windows[i] = {sizes[i], strides[i], dilations[i]};
    }
    plan(node, region_combine(node, "body_subgraph_index"), margins, windows);
  }
};

const bool kRegistered =
    register_kernel<ReduceWindow>("REDUCE_WINDOW", {.types = kAccumulatedTypes}) &&
    register_kernel<StablehloReduceWindow>("STABLEHLO_REDUCE_WINDOW", {.types = kAccumulatedTypes});

}  // namespace
}  // namespace fastlite::kernels
