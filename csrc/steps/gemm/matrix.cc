#include "steps/gemm/matrix.h"

#include <span>
#include <vector>

#include "steps/gemm/product.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {
namespace {

Filter filter_of(const ir::Op& op) {
  const Shape& shape = op.input(1).shape;
  return {.type = weight_type(op.input(), op.input(1)),
          .channels = shape[0],
          .channel_stride = shape[1],
          .group_stride = shape.elements(),
          .runs = {0},
          .run_length = shape[1]};
}

InputRuns runs_of(const ir::Op& op, const Staging& staging) {
  return {.offsets = {0},
          .group_stride = op.input(1).shape[1] * staging.element_size(),
          .zero_point = staging.zero_point(),
          .bfloat16 = staging.operands() == compute::Operands::kBFloat16};
}

class PlainMatrix final : public Matrix {
 public:
  PlainMatrix(const Layer& layer, const MatrixSetup& setup)
      : Matrix(layer.op, layer, setup.setup),
        product_(layer.op, filter_of(layer.op), runs_of(layer.op, setup.staging), epilogue().get(), setup.most_rows),
        streams_(setup.streams) {
    layer.op.input(1).constant->release();
    for (int row = 0; row < setup.most_rows; ++row) row_offsets_.push_back(row * setup.staging.row_bytes());
  }

  int panels() const override { return static_cast<int>(product_.packing().panels().size()); }
  Span channels(Span panels) const override {
    const std::vector<Panel>& all = product_.packing().panels();
    return {all[panels.begin].channel, all[panels.end - 1].channel + all[panels.end - 1].channels};
  }
  bool reads(size_t input) const override { return product_.reads(input); }
  size_t scratch_bytes() const override { return product_.scratch_bytes(std::ssize(row_offsets_)); }

  void multiply(const StagedRows& rows, Span panels, const ir::Arguments& arguments,
                const compute::Destination& to) const override {
    Block block{.input = rows.first,
                .pixel_offsets = std::span(row_offsets_).first(rows.count),
                .to = to,
                .chunk = rows.count,
                .scratch = arguments.scratch,
                .streams_weights = streams_};
    block.to.inputs = rows.quantizations;
    block.to.inputs_step = 1;
    product_.run(block, {.index = panels.begin, .count = this->panels(), .length = panels.size()}, nullptr);
  }

 private:
  Product product_;
  bool streams_;
  std::vector<ptrdiff_t> row_offsets_;
};

double plain_cost(const ir::Op& op, const Setup& /*setup*/) {
  return op.input(1).quantization->block_size == 0 ? 1 : compute::kUnsuited;
}

const compute::KernelTable<MatrixForm> kForms([] {
  const auto make_plain = [](const Layer& layer, const MatrixSetup& setup) -> std::unique_ptr<Matrix> {
    return std::make_unique<PlainMatrix>(layer, setup);
  };
  return std::vector{MatrixForm{{"matrix/plain"}, plain_cost, make_plain, true}, block_matrix_form(),
                     widened_matrix_form(), unpacked_matrix_form()};
});

}  // namespace

const MatrixForm* select_matrix(const ir::Op& op, const Setup& setup) {
  return kForms.select([&](const MatrixForm& form) { return form.cost(op, setup); });
}

}  // namespace fastlite::steps::gemm
