#include "kernels/recurrent/basic_lstm.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "compute/elementwise/integer_gates.h"
#include "kernels/recurrent/product.h"
#include "kernels/support/checks.h"
#include "kernels/support/weighted_kernel.h"

namespace fastlite::kernels {
namespace {

enum Input { kInput, kOldHidden, kWeights, kBias, kOldCell };
enum Output { kHidden, kCell, kJoined, kGates };
enum GateOrder { kAdmit, kCandidate, kForget, kEmit, kGateCount };

constexpr int kCellIntegerBits = 4;
constexpr int kByteZero = 128;

int16_t fraction_product(int16_t a, int16_t b) { return saturate<int16_t>((a * b + (1 << 14)) >> 15); }

// Ties go up in both roundings: LiteRT has no reference kernel for this operator, and its matrix product rounds so.
int16_t scale_sum(int32_t sum, Multiplier factor) {
  const int64_t high = apply_multiplier(sum, {factor.mantissa, std::max(factor.shift, 0)});
  const int bits = std::max(-factor.shift, 0);
  return saturate<int16_t>((high + (int64_t{1} << bits >> 1)) >> bits);
}

class BasicLstm final : public WeightedKernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(5, 4);
    const Tensor& input = node.input(kInput);
    expect_type(input, {DType::kFloat32, DType::kUInt8}, "the input");
    real_ = input.type == DType::kFloat32;
    for (const Tensor* tensor :
         {&node.input(kOldHidden), &node.input(kWeights), &node.output(kHidden), &node.output(kJoined)}) {
      expect_same_type(*tensor, input);
    }
    for (const Tensor* tensor : {&node.input(kOldCell), &node.output(kCell), &node.output(kGates)}) {
      expect_type(*tensor, {real_ ? DType::kFloat32 : DType::kInt16}, text("tensor ", tensor->index));
    }
    expect_type(node.input(kBias), {real_ ? DType::kFloat32 : DType::kInt32}, "the bias");
    if (!real_) {
      expect_quantized(node.input(kWeights), "the weight tensor");
      const float scale = node.output(kCell).scale();
      FL_CHECK(std::abs(scale / 0x1p-11F - 1) < 1e-3F, "the cell state has the scale ", scale, "; expected 2^-11");
    }

    expect_rank(input, 2, "the input");
    const int64_t batch = input.shape[0];
    units_ = node.input(kOldHidden).shape.from_end(0);
    const int64_t depth = int64_t{input.shape[1]} + units_;
    const int64_t gates = int64_t{kGateCount} * units_;
    expect_shape(node.input(kOldHidden), {batch, units_}, "the hidden state");
    expect_shape(node.input(kOldCell), {batch, units_}, "the cell state");
    expect_shape(node.input(kWeights), {gates, depth}, "the weight tensor");
    expect_shape(node.input(kBias), {gates}, "the bias");
    FL_CHECK(units_ > 0, "the hidden state has shape ", node.input(kOldHidden).shape);
    node.output(kHidden).shape = node.output(kCell).shape = {batch, units_};
    node.output(kJoined).shape = {batch, depth};
    node.output(kGates).shape = {batch, gates};
  }

 private:
  size_t pack(const Node& node) override {
    const ir::Tensor* matrix = weights(node, kWeights);
    const ir::Tensor* bias = weights(node, kBias);
    const Quantization centred{{1}, {kByteZero}};
    product_ = StackedProduct({steps::made_up(matrix->type, {}, centred), node.input().shape[0], false}, {&matrix, 1},
                              {&bias, 1}, node.pool().threads());
    to_gate_ = to_multiplier(bias->scale() * 0x1p12F);
    product_scratch_ = round_up(byte_size(DType::kFloat32, node.output(kGates).shape), kAlignment);
    return product_scratch_ + product_.scratch_bytes();
  }

  void run(Node& node) override {
    const Tensor& input = node.input(kInput);
    const int64_t batch = input.shape[0];
    if (batch == 0) return;
    std::byte* joined = node.output(kJoined).data;
    for (int64_t entry = 0; entry < batch; ++entry) {
      for (const Tensor* part : {&input, static_cast<const Tensor*>(&node.input(kOldHidden))}) {
        joined = std::copy_n(part->data + entry * (part->bytes / batch), part->bytes / batch, joined);
      }
    }
    product_.run(node.output(kJoined).data, node.scratch(), node.scratch() + product_scratch_, node.pool());
    node.output(kCell).assign(node.input(kOldCell));
    const Tensor& gates = node.output(kGates);
    if (real_) {
      std::memcpy(gates.data, node.scratch(), gates.bytes);
    } else {
      const auto* sums = steps::area<int32_t>(node.scratch(), 0);
      std::transform(sums, sums + gates.elements(), gates.as<int16_t>(),
                     [&](int32_t sum) { return scale_sum(sum, to_gate_); });
    }
    for (int64_t entry = 0; entry < batch; ++entry) real_ ? update_real(node, entry) : update_integer(node, entry);

    // The states are fed back, as in LiteRT, where they outlast the invocation.
    for (const auto& [from, to] : {std::pair{kHidden, kOldHidden}, {kCell, kOldCell}}) {
      Tensor& state = node.input(to);
      if (state.storage == Storage::kPersistent && state.data == state.owner->data()) state.assign(node.output(from));
    }
  }

  void update_real(const Node& node, int64_t entry) const {
    using Kind = compute::GateActivation::Kind;
    const auto gate = [&](GateOrder order) {
      float* values = steps::area<float>(node.scratch(), 0) + (entry * kGateCount + order) * units_;
      compute::finish_gate({.activation = {order == kCandidate ? Kind::kTanh : Kind::kLogistic}}, nullptr, nullptr,
                           units_, values);
      return values;
    };
    float* cell = node.output(kCell).as<float>() + entry * units_;
    compute::update_cell(gate(kForget), gate(kAdmit), gate(kCandidate), std::numeric_limits<float>::infinity(), units_,
                         cell);
    compute::emit_hidden(gate(kEmit), cell, {Kind::kTanh}, units_, node.output(kHidden).as<float>() + entry * units_);
  }

  void update_integer(const Node& node, int64_t entry) const {
    const auto gate = [&](GateOrder order) {
      const int16_t* sums = node.output(kGates).as<int16_t>() + (entry * kGateCount + order) * units_;
      int16_t* values = steps::area<int16_t>(node.scratch(), 0) + order * units_;
      order == kCandidate ? compute::fixed_point_tanh(sums, compute::kGateIntegerBits, units_, values)
                          : compute::fixed_point_logistic(sums, units_, values);
      return values;
    };
    const int16_t* admit = gate(kAdmit);
    const int16_t* candidate = gate(kCandidate);
    const int16_t* emit = gate(kEmit);
    int16_t* spare = gate(kForget);
    int16_t* cell = node.output(kCell).as<int16_t>() + entry * units_;
    for (int i = 0; i < units_; ++i) {
      cell[i] = saturate<int16_t>(rounding_shift_right(fraction_product(admit[i], candidate[i]), kCellIntegerBits) +
                                  fraction_product(spare[i], cell[i]));
      spare[i] = saturate<int16_t>(cell[i] * (1 << (kCellIntegerBits - compute::kGateIntegerBits)));
    }
    compute::fixed_point_tanh(spare, compute::kGateIntegerBits, units_, spare);
    uint8_t* hidden = node.output(kHidden).as<uint8_t>() + entry * units_;
    for (int i = 0; i < units_; ++i) {
      hidden[i] = saturate<uint8_t>(rounding_shift_right(fraction_product(emit[i], spare[i]), 8) + kByteZero);
    }
  }

  bool real_ = true;
  int units_ = 0;
  StackedProduct product_;
  Multiplier to_gate_;
  size_t product_scratch_ = 0;  // after the sums
};

}  // namespace

std::unique_ptr<Kernel> make_basic_lstm() { return std::make_unique<BasicLstm>(); }

}  // namespace fastlite::kernels
