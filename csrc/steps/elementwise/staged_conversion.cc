#include <algorithm>

#include "compute/conversion/convert.h"
#include "compute/elementwise/elementwise.h"
#include "steps/elementwise/maps.h"

// CAST, QUANTIZE and DEQUANTIZE with a scale for each channel or block, or with types under 8 bits.
namespace fastlite::steps {
namespace {

using compute::Map;

bool is_packed(DType type) { return element_bits(type) < 8; }
DType byte_type(DType type) { return is_packed(type) ? DType::kInt8 : type; }

FloatRange range_of(DType type) {
  const auto levels = static_cast<float>(int64_t{1} << element_bits(type));
  const float lowest = is_one_of(type, DType::kUInt4, DType::kUInt8) ? 0 : -levels / 2;
  return {lowest, lowest + levels - 1};
}

// Floats saturate on their way to a packed type, and integers wrap.
Map cast_map(DType from, DType to) {
  if (!is_packed(to) || !(is_half(from) || is_one_of(from, DType::kFloat32, DType::kFloat64))) {
    return compute::cast(byte_type(from), byte_type(to));
  }
  return compute::working_in(DType::kFloat32, compute::float_unary(UnaryKind::kClamp, {range_of(to)}), {from},
                             DType::kInt8);
}

// On {values, scales, zero points}, all as float32.
Map affine_map(DType from, DType to, bool quantizes) {
  using enum BinaryKind;
  const Map first = compute::float_binary(quantizes ? kDiv : kSub);
  const Map round = compute::round_away();
  const Map last = quantizes ? compute::float_binary(kAdd, range_of(to)) : compute::float_binary(kMul);
  const Map affine = Map::from([=](Map::Inputs inputs, void* output, size_t count) {
    first.apply(inputs[0], inputs[quantizes ? 1 : 2], output, count);
    if (quantizes) round.apply(output, output, count);
    last.apply(output, inputs[quantizes ? 2 : 1], output, count);
  });
  return compute::working_in(DType::kFloat32, affine, {byte_type(from), DType::kFloat32, DType::kFloat32},
                             byte_type(to));
}

class StagedConversion final : public Step {
 public:
  explicit StagedConversion(const ir::Op& op)
      : from_(op.input().type), to_(op.output().type), elements_(op.input().elements()), map_(prepare(op)) {}

  size_t scratch_bytes() const override { return is_packed(from_) || is_packed(to_) ? elements_ : 0; }

  void run(const ir::Arguments& arguments) override {
    if (elements_ == 0) return;
    auto* bytes = reinterpret_cast<int8_t*>(arguments.scratch);
    if (is_packed(from_)) compute::unpack_bits(from_, arguments.input<uint8_t>(), bytes, elements_);
    const void* const operands[] = {is_packed(from_) ? bytes : arguments.inputs[0], scales_.data(),
                                    zero_points_.data()};
    map_.run(operands, is_packed(to_) ? bytes : arguments.outputs[0], arguments.pool);
    if (is_packed(to_)) compute::pack_bits(to_, bytes, arguments.output<uint8_t>(), elements_);
  }

 private:
  BroadcastMap prepare(const ir::Op& op) {
    const size_t input_size = element_size(byte_type(from_));
    const size_t output_size = element_size(byte_type(to_));
    Shape shape = op.input().shape;
    if (op.as<ir::Unary>()->kind == UnaryKind::kCast) {
      return {cast_map(from_, to_), {{{shape, input_size}}}, shape, output_size, kCheapGrain};
    }

    const bool quantizes = from_ == DType::kFloat32 || is_half(from_);
    const Quantization& quantization = *(quantizes ? op.output() : op.input()).quantization;
    const auto count = static_cast<int64_t>(quantization.scales.size());
    scales_ = Buffer(quantization.scales.data(), count * sizeof(float));
    zero_points_ = Buffer(count * sizeof(float));
    std::ranges::copy(quantization.real_zero_points(), zero_points_.as<float>());
    if (count > 1) {
      const int64_t run =
          quantization.block_size > 0 ? quantization.block_size : shape.elements(quantization.axis + 1, shape.rank());
      shape = {elements_ == 0 ? 0 : shape.elements() / (count * run), count, run};
    }
    const Broadcast::Operand per_scale{count > 1 ? Shape{count, 1} : Shape{}, sizeof(float)};
    return {affine_map(from_, to_, quantizes),
            {{{shape, input_size}, per_scale, per_scale}},
            shape,
            output_size,
            kCheapGrain};
  }

  DType from_;
  DType to_;
  size_t elements_;
  Buffer scales_;
  Buffer zero_points_;
  BroadcastMap map_;
};

}  // namespace

std::unique_ptr<Step> compile_staged_conversion(const ir::Op& op) { return std::make_unique<StagedConversion>(op); }

}  // namespace fastlite::steps
