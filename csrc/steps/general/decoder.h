#pragma once

#include <cstdint>

#include "compute/elementwise/map.h"
#include "ir/tensor.h"
#include "steps/stored_weights.h"

namespace fastlite::steps {

// Reads a tensor of any real type and quantization as floats.
class Decoder {
 public:
  enum class Unit : uint8_t {
    kReal,
    kSteps,  // the distance from the zero point, not yet scaled
  };

  Decoder() = default;
  Decoder(const ir::Tensor& tensor, Unit unit);

  void read(const void* data, WeightRun run, float* out) const;
  // For a part of the tensor that lies apart. It starts at that element, and at a whole byte.
  void read_part(const std::byte* part, int64_t first, int64_t count, float* out) const;

 private:
  void dequantize(int64_t first, int64_t count, float* out) const;
  void widen(const std::byte* data, int64_t first, int64_t count, float* out) const;

  DType type_ = DType::kFloat32;
  compute::Map to_float_;
  int64_t block_ = 1;  // consecutive elements that share a scale; the scales repeat after the last
  Quantization quantization_;
  Unit unit_ = Unit::kReal;
};

bool has_zero_points(const Quantization& quantization);

// Weights for float data, with the type that they really have: old converters label signed bytes as uint8, and give
// them no zero point.
ir::Tensor with_true_type(ir::Tensor weights);

// Rounds real values to the tensor's type and quantization, within a clamp.
class Encoder {
 public:
  Encoder(const ir::Tensor& tensor, FloatRange clamp);

  // Spoils `values`.
  void write(double* values, int64_t count, void* out) const;

 private:
  compute::Map from_double_;
  bool integers_;
  double scale_ = 1;
  double zero_point_ = 0;
  double min_, max_;
};

}  // namespace fastlite::steps
