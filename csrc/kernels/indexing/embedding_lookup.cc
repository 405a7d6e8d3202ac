#include <algorithm>

#include "compute/conversion/convert.h"
#include "kernels/support/checks.h"
#include "kernels/support/moving_kernel.h"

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

// Rows of a quantized table, as floats. It has one scale, one for each row, or one for each block of a row.
class DequantizingLookup final : public Kernel {
 public:
  void infer(Node& node) override {
    node.output().shape = PlainLookup::rows_shape(node);
    const Tensor& table = node.input(1);
    expect_type(table, {DType::kInt8, DType::kUInt8, DType::kInt4, DType::kInt2},
                "a table of another type than the output");
    expect_type(node.output(), {DType::kFloat32, DType::kFloat16}, "the output");
    expect_known_scheme(table, "the table");
    const Quantization& quantization = *table.quantization;
    length_ = table.shape.elements(1, table.shape.rank());
    block_ = quantization.block_size > 0 ? quantization.block_size : std::max<int64_t>(length_, 1);
    const bool has_block_scales = (quantization.block_size > 0 || quantization.axis == 0) && length_ % block_ == 0 &&
                                  std::ssize(quantization.scales) >= table.elements() / block_;
    FL_CHECK(quantization.per_tensor() || has_block_scales, "the table has shape ", table.shape, " and ",
             quantization.scales.size(), " scales along axis ", quantization.axis,
             "; expected one, one for each row, or one for each block");
  }

  void prepare(Node& node) override {
    to_half_ = node.output().type == DType::kFloat16 ? compute::cast(DType::kFloat32, DType::kFloat16) : compute::Map();
    node.request_scratch(byte_size(DType::kInt64, node.input(0).shape) + length_ * (sizeof(float) + 1) + kMostPerByte);
  }

  void eval(Node& node) override {
    const Tensor& table = node.input(1);
    const int64_t count = node.input(0).elements();
    auto* ids = reinterpret_cast<int64_t*>(node.scratch());
    auto* floats = reinterpret_cast<float*>(ids + count);
    auto* unpacked = reinterpret_cast<int8_t*>(floats + length_);
    indices_of(node.input(0)).widen_below(table.shape[0], ids);
    const int64_t blocks_per_row = length_ / block_;
    for (int64_t i = 0; i < count; ++i) {
      const int8_t* const row = read_row(table, ids[i], unpacked);
      float* const out = to_half_ ? floats : node.output().as<float>() + i * length_;
      for (int64_t start = 0, block = ids[i] * blocks_per_row; start < length_; start += block_, ++block) {
        compute::dequantize_bytes(row + start, out + start, std::min(block_, length_ - start),
                                  table.quantization->scale(block), table.quantization->zero_point(block));
      }
      if (to_half_) to_half_.apply(floats, node.output().as<uint16_t>() + i * length_, length_);
    }
  }

 private:
  static constexpr int kMostPerByte = 4;

  // Old converters label signed bytes as uint8.
  const int8_t* read_row(const Tensor& table, int64_t row, int8_t* unpacked) const {
    if (is_8bit(table.type)) return table.as<int8_t>() + row * length_;
    const int per_byte = 8 / element_bits(table.type);
    const int64_t skipped = row * length_ % per_byte;
    compute::unpack_bits(table.type, table.as<uint8_t>() + row * length_ / per_byte, unpacked, skipped + length_);
    return unpacked + skipped;
  }

  int64_t length_ = 0;
  int64_t block_ = 1;
  compute::Map to_half_;
};

std::unique_ptr<Kernel> make_lookup(const Node& node) {
  if (node.input(1).type == node.output().type) return std::make_unique<PlainLookup>();
  return std::make_unique<DequantizingLookup>();
}

const bool kRegistered = add_kernel("EMBEDDING_LOOKUP", make_lookup, {.types = "any hybrid"});

}  // namespace
}  // namespace fastlite::kernels
