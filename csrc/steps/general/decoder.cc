#include "steps/general/decoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/buffer.h"
#include "compute/conversion/convert.h"
#include "compute/reduction/wide_dot.h"
#include "ir/clamp.h"
#include "steps/elementwise/maps.h"

namespace fastlite::steps {

Decoder::Decoder(const ir::Tensor& tensor, Unit unit) : type_(tensor.type), unit_(unit) {
  if (type_ != DType::kFloat32) {
    to_float_ = compute::cast(element_bits(type_) < 8 ? DType::kInt8 : type_, DType::kFloat32);
  }
  const Quantization& quantization = *tensor.quantization;
  if (is_float(type_) || quantization.empty()) return;
  quantization_ = quantization;
  if (quantization.scales.size() == 1) {
    block_ = std::numeric_limits<int64_t>::max();
  } else {
    block_ = quantization.block_size > 0 ? quantization.block_size
                                         : tensor.shape.elements(quantization.axis + 1, tensor.shape.rank());
  }
}

void Decoder::read(const void* data, WeightRun run, float* out) const {
  const int64_t dense = run.stride == 1 ? run.count : 1;
  for (int64_t i = 0; i < run.count; i += dense) {
    widen(static_cast<const std::byte*>(data), run.first + i * run.stride, dense, out + i);
    dequantize(run.first + i * run.stride, dense, out + i);
  }
}

void Decoder::read_part(const std::byte* part, int64_t first, int64_t count, float* out) const {
  widen(part, 0, count, out);
  dequantize(first, count, out);
}

void Decoder::dequantize(int64_t first, int64_t count, float* out) const {
  const SharedArray<float>& scales = quantization_.scales;
  const std::vector<float>& fractions = quantization_.zero_point_fractions;
  if (scales.empty()) return;
  size_t index = static_cast<size_t>(first / block_) % scales.size();
  for (int64_t left = block_ - first % block_; count > 0; left = block_) {
    const int64_t length = std::min(left, count);
    const float zero_point =
        static_cast<float>(quantization_.zero_points[index]) + (fractions.empty() ? 0 : fractions[index]);
    compute::shift_and_scale(out, length, zero_point, unit_ == Unit::kReal ? scales[index] : 1);
    out += length;
    count -= length;
    if (++index == scales.size()) index = 0;
  }
}

void Decoder::widen(const std::byte* data, int64_t first, int64_t count, float* out) const {
  const int bits = element_bits(type_);
  if (!to_float_) {
    std::memcpy(out, data + first * sizeof(float), count * sizeof(float));
  } else if (bits >= 8) {
    to_float_.apply(data + first * (bits / 8), out, count);
  } else {
    constexpr int64_t kChunk = 1024;
    const int per_byte = 8 / bits;
    const int64_t skipped = first % per_byte;
    std::array<int8_t, kChunk + 4 + kReadSlack> bytes;
    for (int64_t done = 0; done < count; done += kChunk) {
      const int64_t length = std::min(kChunk, count - done);
      const auto* packed = reinterpret_cast<const uint8_t*>(data) + (first + done) / per_byte;
      compute::unpack_bits(type_, packed, bytes.data(), skipped + length);
      to_float_.apply(bytes.data() + skipped, out + done, length);
    }
  }
}

bool has_zero_points(const Quantization& quantization) {
  return !quantization.zero_point_fractions.empty() ||
         std::ranges::any_of(quantization.zero_points, [](int32_t point) { return point != 0; });
}

ir::Tensor with_true_type(ir::Tensor weights) {
  const Quantization& quantization = *weights.quantization;
  if (weights.type == DType::kUInt8 && quantization.block_size == 0 && !has_zero_points(quantization)) {
    weights.type = DType::kInt8;
  }
  return weights;
}

Encoder::Encoder(const ir::Tensor& tensor, FloatRange clamp)
    : from_double_(compute::cast(DType::kFloat64, tensor.type)),
      integers_(!is_float(tensor.type)),
      min_(clamp.min),
      max_(clamp.max) {
  if (!integers_ || tensor.type == DType::kInt32 || !tensor.quantized()) return;
  scale_ = tensor.scale();
  zero_point_ = tensor.zero_point();
  const IntegerRange range = ir::stored_range(clamp, tensor);
  min_ = range.min;
  max_ = range.max;
}

void Encoder::write(double* values, int64_t count, void* out) const {
  for (int64_t i = 0; i < count; ++i) {
    values[i] = std::clamp(integers_ ? std::round(values[i] / scale_) + zero_point_ : values[i], min_, max_);
  }
  from_double_.apply(values, out, count);
}

}  // namespace fastlite::steps
