// The forms of a matrix that read fewer bytes than the plain one does: narrow weights, and those not worth packing.

#include <algorithm>
#include <array>
#include <functional>
#include <optional>

#include "base/error.h"
#include "compute/gemm/strided_product.h"
#include "steps/gemm/block_weights.h"
#include "steps/gemm/channel_terms.h"
#include "steps/gemm/matrix.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {
namespace {

constexpr int kMostPanelChannels = 64;
// Smaller weights stay in the cache even when they are wide, and the plain product is then quicker.
constexpr int64_t kFewestNarrowWeights = 1 << 16;
// Integer products of more rows lose more by finishing apart from the tiles than they gain.
constexpr int kMostIntegerRows = 16;
constexpr int kMostUnpackedRows = 8;

int64_t rows_of(const ir::Op& op) { return op.output().elements() / op.output().shape.from_end(0); }

// Sums a panel into memory, and finishes it from there.
class SummingMatrix : public Matrix {
 public:
  int panels() const final { return divide_up(channels_, width_); }
  Span channels(Span panels) const final { return {panels.begin * width_, std::min(panels.end * width_, channels_)}; }
  bool reads(size_t input) const override { return input != 1; }
  size_t scratch_bytes() const final { return sizeof(float) * most_rows_ * width_ + kReadSlack; }

  void multiply(const StagedRows& rows, Span panels, const ir::Arguments& arguments,
                const compute::Destination& to) const final {
    for (int panel = panels.begin; panel < panels.end; ++panel) {
      const Span own = channels({panel, panel + 1});
      sum(rows, panel, arguments);
      compute::finish_block(epilogue().get(), {arguments.scratch, width_, rows.count, own.begin, own.size()}, to);
    }
  }

 protected:
  SummingMatrix(const Layer& layer, const MatrixSetup& setup)
      : Matrix(with_float_weights(layer.op, {.shape = layer.op.input(1).shape, .constant = nullptr}), layer,
               setup.setup),
        row_bytes_(setup.staging.row_bytes()),
        channels_(layer.op.output().shape.from_end(0)),
        width_(BlockWeights::panel_channels()),
        most_rows_(setup.most_rows) {
    if (const ir::Tensor* bias = optional_bias(layer.op)) bias_type_ = bias->type;
  }

  // Leaves a line of the panel's width for each row in the scratch.
  virtual void sum(const StagedRows& rows, int panel, const ir::Arguments& arguments) const = 0;

  std::array<float, kMostPanelChannels> float_bias(int panel, const ir::Arguments& arguments) const {
    std::array<float, kMostPanelChannels> bias{};
    const Span own = channels({panel, panel + 1});
    if (bias_type_) read_weights(*bias_type_, arguments.input<std::byte>(2), {own.begin, own.size()}, bias.data());
    return bias;
  }
  bool has_bias() const { return bias_type_.has_value(); }
  int width() const { return width_; }
  ptrdiff_t row_bytes() const { return row_bytes_; }

  compute::BlockGemm with_rows(compute::BlockGemm gemm, const StagedRows& rows, const ir::Arguments& arguments) const {
    gemm.input = rows.first;
    gemm.row_bytes = row_bytes_;
    gemm.rows = rows.count;
    gemm.totals = arguments.scratch;
    return gemm;
  }

 private:
  // Float sums already hold the scales, which leaves the epilogue of float weights.
  static ir::Op with_float_weights(ir::Op op, const ir::Tensor& weights) {
    if (op.input().type == DType::kFloat32) op.inputs[1] = &weights;
    return op;
  }

  ptrdiff_t row_bytes_;
  int channels_;
  int width_;
  int most_rows_;
  std::optional<DType> bias_type_;
};

class BlockMatrix final : public SummingMatrix {
 public:
  BlockMatrix(const Layer& layer, const MatrixSetup& setup)
      : SummingMatrix(layer, setup),
        hybrid_(layer.op.input().type == DType::kFloat32),
        zero_point_(setup.staging.zero_point()),
        weights_(BlockWeights::of(layer.op.input(1),
                                  hybrid_ ? BlockWeights::Inputs::kHybrid : BlockWeights::Inputs::kBytes)) {}

 private:
  void sum(const StagedRows& rows, int panel, const ir::Arguments& arguments) const override {
    const compute::BlockGemm gemm = with_rows(weights_->panel(panel), rows, arguments);
    compute::multiply_blocks(gemm);
    if (!hybrid_) return add_channel_terms(gemm, channels({panel, panel + 1}), arguments);
    compute::dequantize_totals(gemm, rows.quantizations, weights_->sums().as<float>() + panel * width(),
                               float_bias(panel, arguments).data());
  }

  void add_channel_terms(const compute::BlockGemm& gemm, Span own, const ir::Arguments& arguments) const {
    const ChannelTerms terms{.channels = own.size(),
                             .bias = has_bias() ? arguments.input<std::byte>(2) + own.begin * sizeof(int32_t) : nullptr,
                             .weight_sums = weights_->sums().as<int32_t>() + own.begin,
                             .input_zero_point = zero_point_};
    for (int row = 0; row < gemm.rows; ++row) terms.add_to(static_cast<uint32_t*>(gemm.totals) + row * width());
  }

  bool hybrid_;
  int32_t zero_point_;
  std::shared_ptr<const BlockWeights> weights_;
};

double block_cost(const ir::Op& op, const Setup& /*setup*/) {
  const ir::Tensor& weights = op.input(1);
  if (op.as<ir::FullyConnected>() == nullptr) return compute::kUnsuited;
  if (weights.quantization->block_size > 0) {
    FL_CHECK(weights.constant, "weights that are quantized by blocks must be constant");
    return 0;
  }
  const ir::Tensor* bias = optional_bias(op);
  const bool hybrid = op.input().type == DType::kFloat32;
  const bool integers =
      is_8bit(op.input().type) && weights.zero_point() == 0 && (bias == nullptr || bias->type == DType::kInt32);
  if (!(hybrid || integers) || element_bits(weights.type) >= 8 || !weights.constant ||
      weights.shape[1] > compute::kLargestBlock || !BlockWeights::has_whole_words(weights)) {
    return compute::kUnsuited;
  }
  return weights.elements() >= kFewestNarrowWeights && (hybrid || rows_of(op) <= kMostIntegerRows) ? 0 : 2;
}

class WidenedMatrix final : public SummingMatrix {
 public:
  WidenedMatrix(const Layer& layer, const MatrixSetup& setup)
      : SummingMatrix(layer, setup),
        weights_(BlockWeights::of(*layer.op.input(1).narrow, BlockWeights::Inputs::kFloats)) {}

 private:
  void sum(const StagedRows& rows, int panel, const ir::Arguments& arguments) const override {
    compute::multiply_widened(with_rows(weights_->panel(panel), rows, arguments), float_bias(panel, arguments).data());
  }

  std::shared_ptr<const BlockWeights> weights_;
};

double widened_cost(const ir::Op& op, const Setup& setup) {
  const ir::Tensor* weights = op.input(1).narrow.get();
  if (weights == nullptr || op.as<ir::FullyConnected>() == nullptr || op.input().type != DType::kFloat32 ||
      setup.bfloat16 || weights->shape != op.input(1).shape) {
    return compute::kUnsuited;
  }
  const Quantization& quantization = *weights->quantization;
  const bool integers = (weights->type == DType::kInt8 || weights->type == DType::kInt4) && !quantization.empty() &&
                        (quantization.per_tensor() || quantization.block_size > 0 || quantization.axis == 0);
  if (!(integers || weights->type == DType::kFloat16) || !BlockWeights::has_whole_words(*weights)) {
    return compute::kUnsuited;
  }
  return weights->elements() >= kFewestNarrowWeights ? 0 : 2;
}

// Float weights that change from run to run are read where they lie.
class UnpackedMatrix final : public SummingMatrix {
 public:
  UnpackedMatrix(const Layer& layer, const MatrixSetup& setup)
      : SummingMatrix(layer, setup), depth_(layer.op.input(1).shape.from_end(0)) {}

  bool reads(size_t /*input*/) const override { return true; }

 private:
  void sum(const StagedRows& rows, int panel, const ir::Arguments& arguments) const override {
    const Span own = channels({panel, panel + 1});
    auto* sums = reinterpret_cast<float*>(arguments.scratch);
    compute::multiply_strided({.left = reinterpret_cast<const float*>(rows.first),
                               .left_row = depth_,
                               .right = arguments.input<float>(1) + own.begin * depth_,
                               .right_column = depth_,
                               .sums = sums,
                               .sums_row = width(),
                               .rows = rows.count,
                               .steps = static_cast<int>(depth_),
                               .columns = own.size()});
    if (!has_bias()) return;
    const auto bias = float_bias(panel, arguments);
    for (int row = 0; row < rows.count; ++row, sums += width()) {
      std::transform(sums, sums + own.size(), bias.begin(), sums, std::plus());
    }
  }

  ptrdiff_t depth_;
};

double unpacked_cost(const ir::Op& op, const Setup& /*setup*/) {
  const ir::Tensor& weights = op.input(1);
  if (weights.constant || weights.type != DType::kFloat32 || op.input().type != DType::kFloat32) {
    return compute::kUnsuited;
  }
  return rows_of(op) <= kMostUnpackedRows && weights.shape.from_end(0) >= compute::cpu().vector_bytes / 4 ? 0 : 2;
}

template <typename Form>
std::unique_ptr<Matrix> make(const Layer& layer, const MatrixSetup& setup) {
  return std::make_unique<Form>(layer, setup);
}

}  // namespace

MatrixForm block_matrix_form() { return {{"matrix/blocks"}, block_cost, make<BlockMatrix>}; }
MatrixForm widened_matrix_form() { return {{"matrix/widened"}, widened_cost, make<WidenedMatrix>}; }
MatrixForm unpacked_matrix_form() { return {{"matrix/unpacked"}, unpacked_cost, make<UnpackedMatrix>}; }

}  // namespace fastlite::steps::gemm
