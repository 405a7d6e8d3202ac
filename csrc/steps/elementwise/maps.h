#pragma once

#include <array>
#include <cstdint>

#include "base/function_ref.h"
#include "compute/elementwise/quantized.h"
#include "steps/elementwise/map_step.h"

// What the files of the elementwise steps share.
namespace fastlite::steps {

// Whether arithmetic on the tensor goes by its scale and zero point.
inline bool is_scaled(const ir::Tensor& tensor) {
  return tensor.quantized() && (is_8bit(tensor.type) || tensor.type == DType::kInt16);
}
constexpr bool is_half(DType type) { return is_one_of(type, DType::kFloat16, DType::kBFloat16); }
// Those that are computed in float32.
constexpr bool is_float(DType type) { return type == DType::kFloat32 || is_half(type); }

// For an ir::Unary, but a conversion that has many scales or types under 8 bits.
Elementwise unary_map(const ir::Op& op, Rounding rounding);
Elementwise quantized_unary_map(const ir::Op& op);
// For an ir::Binary.
Elementwise binary_map(const ir::Op& op, Rounding rounding);

Elementwise select_map(const ir::Op& op);
// On rows of floats.
void run_softmax(const ir::Softmax& softmax, const float* input, float* output, size_t rows, size_t depth);

// Between float32 and a tensor with at most one scale.
compute::Conversion to_real(const ir::Tensor& tensor);
compute::Conversion from_real(const ir::Tensor& tensor, Rounding rounding);

// Runs a map from one 8-bit array to another on every byte, and gives the same function as a table.
compute::Map tabulated(FunctionRef<void(const uint8_t* bytes, uint8_t* results, size_t count)> map);

// A function of int16 values, where the stored 0 means `-scale * zero_point`.
template <typename Real>
compute::Polyline make_polyline(Real input_scale, int32_t input_zero_point, Real output_scale,
                                FunctionRef<Real(Real)> function);

// Checks for Elementwise::check, on values of that tensor.
compute::Map reject_zero(const ir::Tensor& tensor, int32_t stored_zero);
compute::Map reject_below(const ir::Tensor& tensor, int32_t stored_zero, const char* role);

// For the conversions that `unary_map` leaves out.
std::unique_ptr<Step> compile_staged_conversion(const ir::Op& op);

}  // namespace fastlite::steps
