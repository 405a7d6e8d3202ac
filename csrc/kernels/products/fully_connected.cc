#include <algorithm>
#include <cmath>
#include <optional>

#include "kernels/support/checks.h"
#include "kernels/support/product_kernel.h"
#include "kernels/support/weight_checks.h"
#include "model/custom_options.h"
#include "steps/inner_step.h"

namespace fastlite::kernels {
namespace {

bool is_shuffled(const Node& node) { return node.options().enumerator("weights_format") != "DEFAULT"; }

// The `quant_spec` option names arithmetic that the tensors' own quantization does not describe.
struct QuantizationSpec {
  bool centered = false;  // a stored weight q stands for q + 0.5
  steps::Int4Inputs inputs;
};

QuantizationSpec read_spec(const Node& node) {
  const model::CustomOptions options(node.options().bytes("quant_spec"), "quant_spec");
  const std::string_view name = options.string("spec");
  const bool centered = name == "cint2_fp32_int4_e8m0_drq";
  FL_CHECK(centered || name == "int2_fp32_int4_e8m0_drq", "its quant_spec \"", name, "\" is not supported");
  const auto dilation = static_cast<float>(options.real("act_dilation"));
  FL_CHECK(std::isfinite(dilation) && dilation >= 0, "its quant_spec ", name, " has the act_dilation ", dilation);
  const Tensor& weights = node.input(1);
  expect_type(node.input(0), {DType::kFloat32}, text("under ", name, ", the input"));
  expect_type(weights, {DType::kInt2}, text("under ", name, ", the weight tensor"));
  FL_CHECK(weights.quantization->block_size == 0 && weights.shape[1] % steps::Int4Inputs::kBlock == 0, "under ", name,
           ", the weights need a scale for each channel and a depth that is a multiple of ", steps::Int4Inputs::kBlock);
  return {centered, {dilation}};
}

class FullyConnected final : public ProductKernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 3, is_shuffled(node) ? 2 : 1);
    const Shape& input = node.input(0).shape;
    const Tensor& weights = node.input(1);
    expect_rank(weights, 2, "the weight tensor");
    expect_weighted({node.input(0), weights, node.optional_input(2), node.output(), true}, 0);
    const model::Options& options = node.options();
    product_ = {fused_clamp(node), options.boolean("asymmetric_quantize_inputs")};
    if (!options.bytes("quant_spec").empty()) spec_ = read_spec(node);

    const int units = weights.shape[0];
    const int depth = weights.shape[1];
    Shape& output = node.output().shape;
    if (options.boolean("keep_num_dims") || depth == 0) {
      FL_CHECK(input.rank() > 0 && input.from_end(0) == depth, "the input has shape ", input,
               ", but the weights expect a last axis of ", depth);
    }
    if (options.boolean("keep_num_dims")) {
      output = input;
      output.set(input.rank() - 1, units);
    } else if (depth == 0) {
      output = {input.elements(0, input.rank() - 1), units};
    } else {
      FL_CHECK(input.elements() % depth == 0, "the input has shape ", input, ", which does not divide into rows of ",
               depth, " for the weights");
      output = {input.elements() / depth, units};
    }
    if (is_shuffled(node)) infer_shuffled(node);
  }

  std::optional<ir::Op> lower(const Node& node) const override {
    if (is_shuffled(node) || spec_) return std::nullopt;
    return ProductKernel::lower(node);
  }

  void prepare(Node& node) override {
    if (is_shuffled(node)) return prepare_shuffled(node);
    spec_ ? prepare_spec(node) : ProductKernel::prepare(node);
  }

  void eval(Node& node) override {
    if (has_step()) return LoweredKernel::eval(node);
    const Tensor* bias = node.optional_input(2);
    std::byte* scratch = node.scratch() + weights_bytes_;
    unshuffle_.run({node.input(1).data}, node.scratch(), scratch, node.pool());
    multiply_.run({node.input(0).data, node.scratch(), bias != nullptr ? bias->data : nullptr}, node.output().data,
                  scratch, node.pool());
    std::fill_n(node.output(1).data, node.output(1).bytes, std::byte{0});
  }

 private:
  ir::Op form(const Node& node) const override { return make_op(node, product_, {0, 1, bias_input(node, 2)}); }

  void prepare_spec(Node& node) {
    Quantization quantization = *node.input(1).quantization;
    if (spec_->centered) quantization.zero_point_fractions.assign(quantization.scales.size(), -0.5F);
    ir::Tensor weights = node.input(1);
    weights.quantization = &quantization;
    ir::Op op = form(node);
    op.inputs[1] = &weights;
    adopt(node, form(node), steps::compile_exact_product(op, {.threads = node.pool().threads()}, spec_->inputs));
  }

  // Shuffled weights lie in blocks of 4 units by 16 inputs. The second output is a workspace, which is not needed.
  static void infer_shuffled(Node& node) {
    expect_type(node.input(0), {DType::kUInt8}, "with shuffled weights, the input");
    expect_type(node.input(1), {DType::kUInt8}, "the shuffled weight tensor");
    expect_type(node.output(), {DType::kInt16}, "with shuffled weights, the output");
    expect_type(node.output(1), {DType::kUInt8}, "the workspace");
    const Shape& weights = node.input(1).shape;
    FL_CHECK(weights[0] % 4 == 0 && weights[1] % 16 == 0 && weights.elements() > 0, "shuffled weights have shape ",
             weights, "; expected multiples of 4 and 16");
    node.output(1).shape = node.input(0).shape;
  }

  // A convolution, since this format has the convolutions' rounding.
  void prepare_shuffled(Node& node) {
    const int units = node.input(1).shape[0];
    const int depth = node.input(1).shape[1];
    const int64_t rows = node.output().elements() / units;
    const ir::Tensor blocks = steps::made_up(DType::kInt8, {units / 4, depth / 16, 4, 16});
    const ir::Tensor rows_of_units = steps::made_up(DType::kInt8, {units / 4, 4, depth / 16, 16});
    unshuffle_ = {{ir::Transpose{{0, 2, 1, 3}}, {&blocks}, {&rows_of_units}}, {}};
    // The format fixes the zero points, and stores the weights as signed bytes.
    const Quantization of_input{{node.input(0).scale()}, {128}};
    const Quantization of_weights{{node.input(1).scale()}, {0}};
    const ir::Tensor input = steps::made_up(DType::kUInt8, {1, rows, 1, depth}, of_input);
    const ir::Tensor weights = steps::made_up(DType::kInt8, {units, 1, 1, depth}, of_weights);
    const ir::Tensor* bias = bias_input(node, 2) >= 0 ? &node.input(2) : nullptr;
    const ir::Tensor output = steps::made_up(DType::kInt16, {1, rows, 1, units}, *node.output().quantization);
    multiply_ = {{ir::Conv{.y = {}, .x = {}, .clamp = product_.clamp}, {&input, &weights, bias}, {&output}},
                 {.threads = node.pool().threads()}};
    weights_bytes_ = round_up<size_t>(weights.elements(), kAlignment);
    node.request_scratch(weights_bytes_ + std::max(unshuffle_.scratch_bytes(), multiply_.scratch_bytes()));
  }

  ir::FullyConnected product_;
  std::optional<QuantizationSpec> spec_;
  steps::InnerStep unshuffle_, multiply_;
  size_t weights_bytes_ = 0;
};

const bool kRegistered =
    register_kernel<FullyConnected>("FULLY_CONNECTED", {.types = "float32 float16 hybrid int8 uint8 int16"});

}  // namespace
}  // namespace fastlite::kernels
