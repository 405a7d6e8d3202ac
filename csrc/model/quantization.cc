#include "model/quantization.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "base/error.h"

namespace fastlite::model {
namespace {

constexpr int64_t kMostSpreadScales = 1 << 22;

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

std::vector<double> packed_values_of(const Tensor& tensor) {
  const Constant::Bytes bytes = tensor.constant->bytes();
  const int bits = element_bits(tensor.type);
  const int sign = tensor.type == DType::kUInt4 ? 0 : 1 << (bits - 1);
  std::vector<double> values(static_cast<size_t>(tensor.shape.elements()));
  for (size_t i = 0; i < values.size(); ++i) {
    const int field = std::to_integer<int>(bytes.get()[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1);
    values[i] = (field ^ sign) - sign;
  }
  return values;
}

const Tensor& parameter_tensor(const Record& details, std::string_view field, std::span<const Tensor> tensors) {
  const int64_t index = details.integer(field);
  FL_CHECK(index >= 0 && index < std::ssize(tensors) && tensors[index].constant && !tensors[index].sparsity,
           "its blockwise ", field, " are tensor ", index, ", which is not a dense constant");
  return tensors[index];
}

std::vector<float> floats_of(const Tensor& tensor, std::string_view field) {
  if (tensor.type == DType::kFloat32) return values_of<float, float>(tensor);
  if (tensor.type == DType::kFloat16) return values_of<float, uint16_t>(tensor, from_float16);
  FL_CHECK(tensor.type == DType::kBFloat16, "its blockwise ", field, " cannot be ", tensor.type);
  return values_of<float, uint16_t>(tensor, [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
}

std::vector<double> block_zero_points(const Tensor& points) {
  if (points.type == DType::kInt8) return values_of<double, int8_t>(points);
  if (points.type == DType::kUInt8) return values_of<double, uint8_t>(points);
  if (points.type == DType::kInt16) return values_of<double, int16_t>(points);
  if (points.type == DType::kInt32) return values_of<double, int32_t>(points);
  if (points.type == DType::kInt64) return values_of<double, int64_t>(points);
  if (element_bits(points.type) == 4 || points.type == DType::kInt2) return packed_values_of(points);
  const std::vector<float> reals = floats_of(points, "zero points");
  return {reals.begin(), reals.end()};
}

template <typename Number>
void check_zero_point(Number point, DType type) {
  // Converters mix up signed and unsigned ranges, so allow both.
  const int bits = element_bits(type);
  const auto limit = static_cast<Number>(bits <= 16 ? 1 << std::max(bits, 8) : std::numeric_limits<int32_t>::max());
  FL_CHECK(point >= -limit && point <= limit, "its zero point ", point, " is out of range for ", type);
}

// One for each scale; a file may store one for all, or none.
std::vector<int32_t> spread_zero_points(std::span<const int64_t> stored, size_t count, DType type) {
  FL_CHECK(stored.size() <= 1 || stored.size() == count, "it has ", count, " scales but ", stored.size(),
           " zero points");
  for (const int64_t point : stored) check_zero_point(point, type);
  if (stored.size() == count) return {stored.begin(), stored.end()};
  return std::vector<int32_t>(count, stored.empty() ? 0 : static_cast<int32_t>(stored[0]));
}

// Scales or zero points: along each axis of a tensor, one for all or one for each block. The last block may be short.
class BlockGrid {
 public:
  BlockGrid(const Shape& tensor, std::span<const int64_t> block, const Shape& stored, std::string_view field)
      : tensor_(tensor), block_(tensor), counts_(tensor) {
    for (int axis = 0; axis < tensor.rank(); ++axis) counts_.set(axis, divide_up<int64_t>(tensor[axis], block[axis]));
    // The shape of those that leave nothing to broadcast does not matter.
    if (stored.elements() != counts_.elements()) {
      const Shape given = stored.padded_to(std::max(tensor.rank(), stored.rank()));
      bool fits = given.rank() == tensor.rank();
      for (int axis = 0; fits && axis < tensor.rank(); ++axis) fits = given[axis] == 1 || given[axis] == counts_[axis];
      FL_CHECK(fits, "it has ", counts_, " blocks but ", stored, " ", field);
      counts_ = given;
    }
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (counts_[axis] > 1) block_.set(axis, block[axis]);
    }
  }

  // How many consecutive elements, from any multiple of that, always share a value.
  int run() const { return std::max(std::gcd(block_.from_end(0), tensor_.from_end(0)), 1); }

  // A value for each `length` elements, which must divide `run()`.
  template <typename T>
  std::vector<T> spread(std::vector<T> values, int length) const {
    const auto count = static_cast<size_t>(tensor_.elements() / length);
    if (values.size() == count) return values;
    std::vector<T> result(count);
    for (size_t i = 0; i < count; ++i) {
      auto element = static_cast<int64_t>(i) * length;
      int64_t index = 0;
      for (int64_t axis = tensor_.rank() - 1, stride = 1; axis >= 0; --axis) {
        const auto at = static_cast<int>(axis);
        index += element % tensor_[at] / block_[at] * stride;
        element /= tensor_[at];
        stride *= counts_[at];
      }
      result[i] = values[index];
    }
    return result;
  }

 private:
  Shape tensor_, block_, counts_;
};

std::vector<int64_t> block_shape(const Record& details, const Shape& shape) {
  std::vector<int64_t> block = details.integers("block_shape");
  if (block.empty() && shape.rank() > 0) {
    block.assign(shape.rank(), 1);
    block.back() = details.integer("block_size");
  }
  FL_CHECK(std::ssize(block) == shape.rank(), "its block_shape has ", block.size(), " sizes for shape ", shape);
  for (const int64_t size : block) FL_CHECK(size > 0, "its quantization blocks have the size ", size);
  return block;
}

void set_zero_points(std::span<const double> points, DType type, Quantization& quantization) {
  std::vector<int32_t> integers(points.size());
  std::vector<float> fractions(points.size());
  for (size_t i = 0; i < points.size(); ++i) {
    check_zero_point(points[i], type);
    integers[i] = static_cast<int32_t>(points[i]);
    fractions[i] = static_cast<float>(points[i] - integers[i]);
  }
  quantization.zero_points = std::move(integers);
  if (std::ranges::any_of(fractions, [](float fraction) { return fraction != 0; })) {
    quantization.zero_point_fractions = std::move(fractions);
  }
}

SharedArray<int32_t> shared_zeros(WeightStore& store, size_t count) {
  const auto make = [count]() -> std::shared_ptr<const void> { return std::make_shared<std::vector<int32_t>>(count); };
  return std::static_pointer_cast<const std::vector<int32_t>>(store.find_or_make({&typeid(make), count}, make));
}

Quantization read_blockwise(const Record& details, const Tensor& tensor, std::span<const Tensor> tensors) {
  const std::vector<int64_t> block = block_shape(details, tensor.shape);
  const Tensor& scales = parameter_tensor(details, "scales", tensors);
  const BlockGrid scale_grid(tensor.shape, block, scales.shape, "scales");
  // Writers say that there are none with -1, or by leaving the field out.
  const bool has_points = details.has("zero_points") && details.integer("zero_points") >= 0;
  const Tensor* points = has_points ? &parameter_tensor(details, "zero_points", tensors) : nullptr;
  const BlockGrid point_grid(tensor.shape, block, has_points ? points->shape : Shape{}, "zero points");

  Quantization quantization;
  quantization.shaped_blocks = details.has("block_shape");
  quantization.block_size = std::gcd(scale_grid.run(), point_grid.run());
  const int64_t count = tensor.shape.elements() / quantization.block_size;
  // The file bounds the size of a constant, but not that of a tensor without data.
  FL_CHECK(tensor.constant || count <= scales.shape.elements() + kMostSpreadScales, "its blocks need ", count,
           " scales, which is past the limit for a tensor that is not a constant");
  // Each signature of a language model has tensors of its own for the same millions of scales.
  const Key layout{scales.type, scales.shape, tensor.shape, block, quantization.block_size};
  quantization.scales = scales.constant->derived<std::vector<float>>(layout, [&] {
    return std::make_shared<std::vector<float>>(
        scale_grid.spread(floats_of(scales, "scales"), quantization.block_size));
  });
  scales.constant->release();
  if (has_points) {
    set_zero_points(point_grid.spread(block_zero_points(*points), quantization.block_size), tensor.type, quantization);
  } else {
    quantization.zero_points = shared_zeros(*scales.constant->store(), quantization.scales.size());
  }
  return quantization;
}

}  // namespace

Quantization read_quantization(const Record& stored, const Tensor& tensor, std::span<const Tensor> tensors) {
  Quantization quantization;
  if (const Record details = stored.record("details"); details.present()) {
    if (details.schema()->name == "BlockwiseQuantization") return read_blockwise(details, tensor, tensors);
    quantization.foreign_scheme = details.schema()->name;
    if (quantization.foreign_scheme == "MultiAxisQuantization") return quantization;
  }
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
