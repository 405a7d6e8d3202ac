#include "model/quantization.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"

namespace fastlite::model {
namespace {

float from_float16(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7FFFU;
  float value = 0;
  if (magnitude < 0x0400U) {
    value = static_cast<float>(magnitude) * 0x1p-24F;
  } else {
    value = std::bit_cast<float>((magnitude << 13) + (magnitude < 0x7C00U ? 0x38000000U : 0x70000000U));
  }
  return bits == magnitude ? value : -value;
}

template <typename Result, typename Stored, typename Convert = std::identity>
std::vector<Result> values_of(const Tensor& tensor, Convert convert = {}) {
  const Constant::Bytes bytes = tensor.constant->bytes();
  const auto* stored = reinterpret_cast<const Stored*>(bytes.get());
  std::vector<Result> values(static_cast<size_t>(tensor.shape.elements()));
  std::transform(stored, stored + values.size(), values.begin(), convert);
  return values;
}

const Tensor& parameter_tensor(const Record& details, std::string_view field, std::span<const Tensor> tensors) {
  const int64_t index = details.integer(field);
  FL_CHECK(index >= 0 && index < std::ssize(tensors) && tensors[index].constant && !tensors[index].sparsity,
           "its blockwise ", field, " are tensor ", index, ", which is not a dense constant");
  return tensors[index];
}

std::vector<float> block_scales(const Tensor& scales) {
  if (scales.type == DType::kFloat32) return values_of<float, float>(scales);
  if (scales.type == DType::kFloat16) return values_of<float, uint16_t>(scales, from_float16);
  FL_CHECK(scales.type == DType::kBFloat16, "its blockwise scales cannot be ", scales.type);
  return values_of<float, uint16_t>(scales, [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
}

std::vector<int64_t> block_zero_points(const Tensor& points) {
  if (points.type == DType::kInt8) return values_of<int64_t, int8_t>(points);
  if (points.type == DType::kUInt8) return values_of<int64_t, uint8_t>(points);
  if (points.type == DType::kInt32) return values_of<int64_t, int32_t>(points);
  FL_CHECK(points.type == DType::kInt64, "its blockwise zero points cannot be ", points.type);
  return values_of<int64_t, int64_t>(points);
}

// One for each scale; a file may store one for all, or none.
std::vector<int32_t> spread_zero_points(std::span<const int64_t> stored, size_t count, DType type) {
  FL_CHECK(stored.size() <= 1 || stored.size() == count, "it has ", count, " scales but ", stored.size(),
           " zero points");
  // Converters mix up signed and unsigned ranges, so allow both.
  const int bits = element_bits(type);
  const int64_t limit = bits <= 16 ? int64_t{1} << std::max(bits, 8) : std::numeric_limits<int32_t>::max();
  for (const int64_t point : stored) {
    FL_CHECK(point >= -limit && point <= limit, "its zero point ", point, " is out of range for ", type);
  }
  if (stored.size() == count) return {stored.begin(), stored.end()};
  return std::vector<int32_t>(count, stored.empty() ? 0 : static_cast<int32_t>(stored[0]));
}

Quantization read_blockwise(const Record& details, const Tensor& tensor, std::span<const Tensor> tensors) {
  const auto block = details.integers("block_shape");
  FL_CHECK(block.size() <= 1 || std::all_of(block.begin(), block.end() - 1, [](int64_t size) { return size == 1; }),
           "quantization blocks are supported only along the last axis");
  const int64_t block_size = block.empty() ? details.integer("block_size") : block.back();
  FL_CHECK(block_size > 0 && tensor.shape.from_end(0) % block_size == 0, "quantization blocks of ", block_size,
           " do not divide the last axis of ", tensor.shape);
  const Tensor& scales = parameter_tensor(details, "scales", tensors);
  const int64_t blocks = tensor.shape.elements() / block_size;
  FL_CHECK(scales.shape.elements() == blocks, "it has ", blocks, " blocks but ", scales.shape.elements(), " scales");

  Quantization quantization{block_scales(scales), {}, 0, static_cast<int>(block_size)};
  scales.constant->release();
  std::vector<int64_t> points;
  // Writers say that there are none with -1, or by leaving the field out.
  if (details.has("zero_points") && details.integer("zero_points") >= 0) {
    points = block_zero_points(parameter_tensor(details, "zero_points", tensors));
  }
  quantization.zero_points = spread_zero_points(points, quantization.scales.size(), tensor.type);
  return quantization;
}

}  // namespace

Quantization read_quantization(const Record& stored, const Tensor& tensor, std::span<const Tensor> tensors) {
  if (const Record details = stored.record("details"); details.present()) {
    const std::string_view kind = details.schema()->name;
    if (kind == "BlockwiseQuantization") return read_blockwise(details, tensor, tensors);
    if (kind == "MultiAxisQuantization") return {{}, {}, kSeveralAxes};
    // A custom scheme is for a custom operator to interpret.
  }
  Quantization quantization;
  quantization.scales = stored.reals("scale");
  if (quantization.empty()) return quantization;
  quantization.zero_points = spread_zero_points(stored.integers("zero_point"), quantization.scales.size(), tensor.type);

  const Shape& shape = tensor.shape;
  const int64_t axis = stored.integer("quantized_dimension");
  const bool in_range = axis >= 0 && axis < shape.rank();
  // Old converters gave a bias the axis of its filter; with one axis or one scale there is no doubt what is meant.
  FL_CHECK(in_range || shape.rank() == 1 || quantization.per_tensor(), "its quantized dimension ", axis,
           " is out of range for shape ", shape);
  quantization.axis = in_range ? static_cast<int>(axis) : 0;
  FL_CHECK(quantization.per_tensor() || std::ssize(quantization.scales) == shape[quantization.axis], "it has ",
           quantization.scales.size(), " scales for axis ", quantization.axis, " of shape ", shape);
  return quantization;
}

}  // namespace fastlite::model
