#include "compute/conversion/convert.h"
#include "kernels/support/checks.h"
#include "kernels/support/moving_kernel.h"
#include "steps/general/decoder.h"
#include "steps/movement/table_rows.h"

namespace fastlite::kernels {
namespace {

// Rows of a table as they are stored.
class PlainLookup final : public MovingKernel {
 public:
  void infer(Node& node) override { node.output().shape = rows_shape(node); }

  static Shape rows_shape(const Node& node) {
    node.expect_counts(2, 1);
    expect_indices(node.input(0), "the list of ids");
    expect_rank(node.input(0), 1, "the list of ids");
    expect_rank(node.input(1), 2, kMaxRank, "the table");
    Shape shape = node.input(1).shape;
    shape.set(0, node.input(0).elements());
    return shape;
  }

 private:
  ir::Op form(const Node& node) const override { return make_op(node, ir::Gather{}, {1, 0}); }
};

// Rows of a quantized table, as floats.
class DequantizingLookup final : public Kernel {
 public:
  void infer(Node& node) override {
    node.output().shape = PlainLookup::rows_shape(node);
    const Tensor& table = node.input(1);
    expect_type(table, {DType::kInt8, DType::kUInt8, DType::kInt4, DType::kUInt4, DType::kInt2, DType::kInt16},
                "a table of another type than the output");
    expect_type(node.output(), {DType::kFloat32, DType::kFloat16}, "the output");
    expect_scales(table, table.shape, "the table");
    length_ = table.shape.elements(1, table.shape.rank());
  }

  void prepare(Node& node) override {
    table_ = {steps::with_true_type(node.input(1)), steps::Decoder::Unit::kReal};
    to_half_ = node.output().type == DType::kFloat16 ? compute::cast(DType::kFloat32, DType::kFloat16) : compute::Map();
    node.request_scratch(byte_size(DType::kInt64, node.input(0).shape) + length_ * sizeof(float));
    const int64_t row_bits = length_ * element_bits(node.input(1).type);
    rows_ = row_bits % 8 == 0 ? steps::TableRows::make(node.input(1), row_bits / 8, node.input(0).elements()) : nullptr;
  }

  bool reads(const Node& /*node*/, int input) const override { return input != 1 || !rows_; }

  void eval(Node& node) override {
    const Tensor& table = node.input(1);
    const int64_t count = node.input(0).elements();
    auto* ids = reinterpret_cast<int64_t*>(node.scratch());
    auto* floats = reinterpret_cast<float*>(ids + count);
    indices_of(node.input(0)).widen_below(table.shape[0], ids);
    for (int64_t i = 0; i < count; ++i) {
      float* row = to_half_ ? floats : node.output().as<float>() + i * length_;
      if (rows_) {
        table_.read_part(rows_->row(ids[i]), ids[i] * length_, length_, row);
      } else {
        table_.read(table.data, {ids[i] * length_, length_}, row);
      }
      if (to_half_) to_half_.apply(floats, node.output().as<uint16_t>() + i * length_, length_);
    }
  }

 private:
  int64_t length_ = 0;
  steps::Decoder table_;
  std::unique_ptr<steps::TableRows> rows_;
  compute::Map to_half_;
};

std::unique_ptr<Kernel> make_lookup(const Node& node) {
  if (node.input(1).type == node.output().type) return std::make_unique<PlainLookup>();
  return std::make_unique<DequantizingLookup>();
}

const bool kRegistered = add_kernel("EMBEDDING_LOOKUP", make_lookup, {.types = "any hybrid"});

}  // namespace
}  // namespace fastlite::kernels
