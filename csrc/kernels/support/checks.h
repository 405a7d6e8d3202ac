#pragma once

#include <initializer_list>
#include <string_view>

#include "core/kernel.h"

// Checks and option readers that many kernels share. `role` names the tensor in the message: "the filter".
namespace fastlite::kernels {

void expect_type(const Tensor& tensor, std::initializer_list<DType> allowed, std::string_view role);
void expect_same_type(const Tensor& a, const Tensor& b);
void expect_rank(const Tensor& tensor, int rank, std::string_view role);
void expect_rank(const Tensor& tensor, int lowest, int highest, std::string_view role);
void expect_shape(const Tensor& tensor, const Shape& shape, std::string_view role);
// Anything but MultiAxisQuantization and CustomQuantization.
void expect_known_scheme(const Tensor& tensor, std::string_view role);
// One finite, positive scale, and a zero point within the type's range.
void expect_quantized(const Tensor& tensor, std::string_view role);
// One scale, or one for each channel or block of that shape.
void expect_scales(const Tensor& tensor, const Shape& shape, std::string_view role);
// An option that repeats the type of an output must agree with it, unless it is left at its default.
void expect_stated_type(const Node& node, std::string_view field, const Tensor& output);

// The "fused_activation_function" option. Throws for one that is not a clamp.
FloatRange fused_clamp(const Node& node);

// One spatial axis of a convolution or a pool, under SAME or VALID padding.
Sliding slide(int inputs, int64_t size, int64_t stride, int64_t dilation, bool same_padding);

}  // namespace fastlite::kernels
